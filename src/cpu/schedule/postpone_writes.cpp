// An optimizer's update is fused into each layer's gradient, so a training step writes its weights
// from the start of its backward pass on. A head start must stop at the first such write, and each
// update sits between two kernels that wait for each other. At the end, the updates hold up
// nothing, and can all run side by side.

#include <algorithm>

#include "cpu/schedule/schedule.h"

namespace wick {
namespace {

// What the postponed steps read stays alive until the end. More than this would leave the caches.
constexpr int64_t kMostRetainedBytes = int64_t{2} << 20;

}  // namespace

void postpone_writes(Schedule& schedule) {
  std::vector<Step>& steps = schedule.steps;
  const std::vector<Buffer>& buffers = schedule.buffers;
  const auto first = steps.begin() + (schedule.last_fallible + 1);
  if (!std::all_of(first, steps.end(), is_kernel)) return;

  // By buffer: what later steps that keep their places do to it.
  std::vector<bool> is_used(buffers.size());
  std::vector<bool> is_written(buffers.size());
  std::vector<bool> is_retained(buffers.size());
  std::vector<bool> is_postponed(steps.size());
  bool has_passed_a_step = false;
  int64_t retained_bytes = 0;
  for (int position = count(steps) - 1; position > schedule.last_fallible; --position) {
    const std::vector<Use> uses = uses_of(steps[position]);
    const auto writes_existing = [&](const Use& use) {
      return use.writes && buffers[use.buffer].kind == Buffer::Kind::Existing;
    };
    const auto is_in_the_way = [&](const Use& use) {
      return use.writes ? is_used[use.buffer] : is_written[use.buffer];
    };
    is_postponed[position] =
        std::ranges::any_of(uses, writes_existing) && std::ranges::none_of(uses, is_in_the_way);
    has_passed_a_step |= !is_postponed[position];
    for (const Use& use : uses) {
      const Buffer& buffer = buffers[use.buffer];
      if (!is_postponed[position]) {
        is_used[use.buffer] = true;
        if (use.writes) is_written[use.buffer] = true;
      } else if (has_passed_a_step && buffer.kind == Buffer::Kind::Computed &&
                 !is_retained[use.buffer]) {
        is_retained[use.buffer] = true;
        retained_bytes += buffer.elements.hint() * size_of(buffer.dtype);
      }
    }
  }
  if (retained_bytes > kMostRetainedBytes) return;

  std::vector<Step> ordered;
  for (const bool late : {false, true}) {
    for (int position = 0; position < count(steps); ++position) {
      if (is_postponed[position] == late) ordered.push_back(std::move(steps[position]));
    }
  }
  steps = std::move(ordered);
}

}  // namespace wick
