// What a plan is made for, and when work is worth sharing among its threads.
#pragma once

#include "cpu/model/target.h"
#include "runtime/jobs.h"

namespace wick::kernels {

// What lets threads of different speeds end together.
inline constexpr int64_t kTasksPerThread = 24;

struct Machine {
  Target target;
  int threads = 1;
  /// Whether the plan is also to serve much larger sizes than those at hand.
  bool sizes_vary = false;

  /// Those that so much work should be cut for.
  int threads_for(double cycles) const {
    return sizes_vary ? threads : wick::threads_for(cycles, threads);
  }
};

}  // namespace wick::kernels
