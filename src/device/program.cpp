#include "device/program.h"

#include <algorithm>

#include "lower/lower.h"
#include "passes/passes.h"
#include "support/error.h"
#include "support/float_mode.h"

namespace wick {
namespace {

// It trades memory against planning again. A large model's plan takes about a megabyte.
constexpr size_t kMostPlans = 32;
// Shapes are far apart if a storage has this many times the elements, and is not small in both.
// Teams are if one has this many times the threads.
constexpr int64_t kFarRatio = 4;
constexpr int64_t kSmallStorage = 1 << 12;

Words lengths_of(const Trace& trace) {
  Words lengths;
  for (const Slot& slot : trace.slots()) lengths.push_back(trace.extents()[slot.length_at]);
  return lengths;
}

}  // namespace

CompiledProgram::CompiledProgram(Backend& backend, const Source& source)
    : outputs(source.outputs),
      lengths(lengths_of(source.trace)),
      threads(source.threads),
      has_witnesses(!source.witnesses.empty()),
      plans(kMostPlans),
      log(source.log) {
  const Trace& trace = source.trace;
  // A program serves every mode, so none of its constants may be flushed.
  const FloatModeScope scope;
  const ShapeTape::Recording recording(tape);
  const StageLog stages = log ? std::bind_front(&ProgramLog::write, log.get()) : StageLog();
  Graph graph =
      lower(trace, tape.abstract(trace.extents(), source.first_extents, source.witnesses), outputs);
  if (stages) stages("lowered", text(graph));
  verify_portable(graph);
  StorageFacts storages{.may_assume = source.may_assume};
  for (const Slot& slot : trace.slots()) {
    storages.changing.push_back(slot.is_changing);
    storages.may_be_private.push_back(slot.may_be_private);
  }
  compiled = backend.compile(run_passes(std::move(graph), portable_passes(), stages), storages,
                             threads, stages);
}

bool CompiledProgram::covers(const std::vector<bool>& needed) const {
  return std::equal(outputs.begin(), outputs.end(), needed.begin(), std::greater_equal<>());
}

bool CompiledProgram::suits(const Trace& trace, int team) const {
  if (std::max(team, threads) >= kFarRatio * std::min(team, threads)) return false;
  return !has_witnesses && std::ranges::equal(lengths, lengths_of(trace), [](int64_t a, int64_t b) {
    return std::max(a, b) < std::max(kFarRatio * std::min(a, b), kSmallStorage);
  });
}

}  // namespace wick
