#include "device/witnesses.h"

#include <algorithm>

namespace wick {
namespace {

// A second shape is often just an epoch's last batch.
constexpr int kFewestWitnesses = 2;
// Each takes as much memory as the trace's extents, and halves the chance of a lucky parity.
constexpr int kMostWitnesses = 24;

/// Equal for traces whose tensors lie in memory alike, and are empty or broadcast alike.
size_t layout_of(const Trace& trace) {
  Words layout;
  for (const int64_t extent : trace.extents())
    layout.push_back(extent == 0 || extent == 1 ? extent : 2);
  for (int position = 0; position < trace.size(); ++position) {
    const Instruction instruction = trace.decode(position);
    for (const Argument* tensor : instruction.tensors())
      append_list(layout, tensor->view.memory_order());
  }
  return WordsHash()(layout);
}

}  // namespace

std::vector<Words> Witnesses::meet(const Trace& trace) {
  const size_t layout = layout_of(trace);
  std::vector<Words> alike;
  for (const Witness& witness : witnesses_) {
    if (witness.layout != layout) continue;
    // Other outputs, and not its sizes, are what it needs a program for.
    if (witness.extents == trace.extents()) return {};
    alike.push_back(witness.extents);
  }
  if (count(witnesses_) == kMostWitnesses) witnesses_.erase(witnesses_.begin());
  witnesses_.push_back({layout, trace.extents()});
  if (count(alike) < kFewestWitnesses) alike.clear();
  return alike;
}

}  // namespace wick
