#include "inspect/profile.h"

namespace wick {

double Profile::Totals::memory_floor(const Peaks& peaks) const {
  double floor = 0;
  for (int level = 0; level < kMemoryLevels; ++level) floor += bytes[level] / peaks.bytes[level];
  return floor;
}

void Profile::add(std::span<const Start> starts, Clock::time_point end, const Target& target,
                  int threads) {
  // All the other weights have passed through the caches since a weight was last read.
  int64_t lasting_bytes = 0;
  for (const auto& [call, start] : starts) lasting_bytes += call->lasting_bytes;
  for (int i = 0; i < count(starts); ++i) {
    const auto& [call, start] = starts[i];
    Totals& totals = kernels_[{call->label->name, call->extents}];
    totals.operators = call->label->operators;
    ++totals.calls;
    const Clock::time_point stop = i + 1 < count(starts) ? starts[i + 1].second : end;
    totals.seconds += std::chrono::duration<double>(stop - start).count();
    totals.operations += call->operations;
    totals.least_operations += call->least_operations;
    const int64_t recent_bytes = call->bytes - call->lasting_bytes;
    totals.bytes[level_holding(recent_bytes, target, threads)] += static_cast<double>(recent_bytes);
    totals.bytes[level_holding(lasting_bytes, target, threads)] +=
        static_cast<double>(call->lasting_bytes);
  }
}

}  // namespace wick
