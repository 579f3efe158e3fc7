#include "device/cuts.h"

#include <algorithm>
#include <bit>

namespace wick {
namespace {

// Room for a large model's training step. A longer trace fuses no better, and compiles longer.
constexpr int kLongestTrace = 1 << 15;
// A short period is repeated up to this length, to spread the cost of a cut.
constexpr int kPeriodicTrace = 512;
constexpr int64_t kMostPinnedBytes = int64_t{256} << 20;
// A loop over one model is looked for at this length and at each double of it.
constexpr int kFirstLookForLoop = 1 << 10;
// Of a loop's latest operands that existed before it, only a few may be new in each round.
constexpr int kComparedOperands = 12;
constexpr int kMostNewOperands = 4;

/// The slots that an instruction reads, of those that had contents before the trace.
std::vector<int> existing_operands(const Trace& trace, int position) {
  const Instruction instruction = trace.decode(position);
  std::vector<int> slots;
  for (const Argument* tensor : instruction.tensors()) {
    if (trace.slots()[tensor->storage].existed) slots.push_back(tensor->storage);
  }
  return slots;
}

/// The period of a loop that goes over the same weights again and again, as one that collects a
/// model's outputs does, or 0. A deep model's layers repeat too, but each has weights of its own.
int period_of_weights(const Trace& trace) {
  const int period = find_period(trace.operators());
  if (period == 0) return 0;
  const int longest = trace.size() / 4;
  std::vector<std::pair<int, int>> latest;  // Positions and slots.
  for (int i = trace.size() - 1; i >= trace.size() - longest && count(latest) < kComparedOperands;
       --i) {
    for (const int slot : existing_operands(trace, i)) latest.emplace_back(i, slot);
  }
  if (count(latest) < kComparedOperands) return 0;
  for (int length = period; length <= longest; length += period) {
    int fresh = 0;
    for (int k = 0; k < kComparedOperands && fresh <= kMostNewOperands; ++k) {
      const auto [position, slot] = latest[k];
      fresh += std::ranges::count(existing_operands(trace, position - length), slot) == 0;
    }
    if (fresh <= kMostNewOperands) return length;
  }
  return 0;
}

}  // namespace

int find_period(const Words& sequence) {
  // A sequence with a border of length b has the period n - b.
  const Words tail = part(sequence, count(sequence) / 2);
  if (tail.empty()) return 0;
  std::vector<int> border(tail.size());
  for (int i = 1; i < count(tail); ++i) {
    int length = border[i - 1];
    while (length > 0 && tail[i] != tail[length]) length = border[length - 1];
    border[i] = length + (tail[i] == tail[length]);
  }
  const int period = count(tail) - border.back();
  return 2 * period <= count(tail) ? period : 0;
}

bool CutPolicy::is_due(const DeviceTrace& trace) {
  if (trace.size() >= (periodic_length_ > 0 ? periodic_length_ : kLongestTrace)) return true;
  if (trace.size() >= kFirstLookForLoop && periodic_length_ == 0 &&
      std::has_single_bit(static_cast<unsigned>(trace.size())) && period_of_weights(trace) > 0) {
    return true;
  }
  if (trace.size() == 0 || Storage::pinned_bytes() <= next_look_) return false;
  // Some of that may be other threads'.
  const int64_t room = kMostPinnedBytes - trace.pinned_bytes();
  next_look_ = Storage::pinned_bytes() + std::max(room, kMostPinnedBytes / 64);
  return room < 0;
}

void CutPolicy::note_bound(const Trace& trace) {
  if (trace.size() == periodic_length_) return;
  int period = period_of_weights(trace);
  if (period == 0) period = find_period(trace.operators());
  // Half the length that reached the memory bound stays clear of it.
  const int length = std::min(trace.size() / 2, kPeriodicTrace);
  periodic_length_ = period == 0 ? 0 : period * std::max(length / period, 1);
}

void CutPolicy::restart(bool was_bound) {
  if (!was_bound) periodic_length_ = 0;
  next_look_ = Storage::pinned_bytes() + kMostPinnedBytes;
}

}  // namespace wick
