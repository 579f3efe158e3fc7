// What a plan is made for, and when work is worth sharing among its threads.
#pragma once

#include "cpu/model/target.h"

namespace wick::kernels {

struct Machine {
  Target target;
  int threads = 1;
};

// The cost models count in about a cycle of one core. Below this many, waking the team takes longer
// than it saves.
inline constexpr double kParallelCycles = 6000;
// With this many for each thread, taking over another's tasks saves more than it costs.
inline constexpr double kLongCycles = 60000;
// What lets threads of different speeds end together.
inline constexpr int64_t kTasksPerThread = 24;

}  // namespace wick::kernels
