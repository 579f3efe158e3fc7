// The counters behind torch_wick.metrics().
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include "device/lock.h"

namespace wick {

struct Metrics {
  using Counts = std::map<std::string, int64_t, std::less<>>;

  int64_t executions = 0;
  int64_t compiles = 0;
  int64_t plans = 0;
  int64_t kernels_compiled = 0;
  double compile_seconds = 0;
  int64_t kernel_launches = 0;
  int64_t recipes_run = 0;
  int64_t head_starts = 0;
  Counts library_calls;
  Counts fallbacks;
};

inline Metrics& metrics() {
  static constinit UnderDeviceLock<Metrics> counters;
  return *counters;
}

inline void count_call(Metrics::Counts& counts, std::string_view name) {
  auto found = counts.find(name);
  if (found == counts.end()) found = counts.emplace(name, 0).first;
  ++found->second;
}

/// It takes the lock.
inline void count_library_call(std::string_view name) {
  const DeviceLock lock = lock_device();
  count_call(metrics().library_calls, name);
}

}  // namespace wick
