// What a plan is made for, and when work is worth sharing among its threads.
#pragma once

#include <algorithm>

#include "cpu/model/target.h"

namespace wick::kernels {

// The cost models count in about a cycle of one core. With fewer than this for it to do, one more
// thread takes longer to meet than it saves.
inline constexpr double kCyclesPerThread = 3000;
// From the end of a job on one core to the start of the next on another.
inline constexpr double kMeetingCycles = 1000;
// With this many for each thread, taking over another's tasks saves more than it costs.
inline constexpr double kLongCycles = 60000;
// What lets threads of different speeds end together.
inline constexpr int64_t kTasksPerThread = 24;

struct Machine {
  Target target;
  int threads = 1;

  /// Those that pay for themselves on so much work.
  int threads_for(double cycles) const {
    return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
  }
};

}  // namespace wick::kernels
