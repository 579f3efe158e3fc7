// Groups kernels into jobs for the threads, and foretells how long those will take.
#pragma once

#include <algorithm>
#include <span>

#include "runtime/image.h"

namespace wick {

// The cost models count in about a cycle of one core. With fewer than this for it to do, one more
// thread takes longer to meet than it saves.
inline constexpr double kCyclesPerThread = 3000;

/// Those of the `threads` that pay for themselves on so much work.
inline int threads_for(double cycles, int threads) {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads));
}

/// Settles how many of the threads share a call, from its tasks and its cycles.
void share_among(KernelCall& call, int threads);

/// Gives the phase its jobs, if several threads pay for it. By kernel, `after` has how many of the
/// phase's first kernels must be done before it starts.
void plan_jobs(Phase& phase, std::span<const int> after, int threads);

/// In the cost models' cycles, which take no account of memory's bandwidth or of library calls.
struct Forecast {
  double work = 0;
  /// The longest chain of jobs that wait for each other, each on its own number of threads.
  double critical_path = 0;
  /// With the threads that there are, and their meetings.
  double time = 0;
  int kernels = 0;
  /// The jobs that wait for every job before them, and the ends of parallel regions.
  int barriers = 0;

  double efficiency(int threads) const { return time > 0 ? work / (time * threads) : 1; }
};

Forecast forecast(const Image& image, int threads);

}  // namespace wick
