// Shares a phase's jobs among threads, with no barrier.
#pragma once

#include <functional>

#include <algorithm>
#include <array>
#include "runtime/image.h"
#include "runtime/signal.h"

namespace wick {

/// Each thread goes through the jobs in order, and does its own share of each, whose data it is
/// likely to have in cache. It waits only for what a job depends on. While it waits, it takes what
/// others have not begun, so one that is slow, asleep or absent holds up nothing but the piece in
/// its hands. A task gives the same bits on any thread.
class JobBoard {
 public:
  /// Does these tasks of a kernel, which is numbered within its phase.
  using Run = std::function<void(int kernel, int64_t begin, int64_t end)>;
  using Announce = std::function<void(int kernel)>;

  /// Call it while no thread works. A job for more `threads` than these makes do with them.
  void post(const Phase& phase, int threads);
  /// Returns when all the jobs are done. With `announce`, thread 0 tells it of each job that it
  /// comes to, and a job for one thread is left to that thread.
  void work(int thread, const Run& run, const Announce& announce);

 private:
  class Worker;

  struct alignas(kAlignment) Pieces {
    std::atomic<int> left = 0;
  };
  /// How many pieces have been taken of one thread's shares, in as many jobs as fill a cache line.
  struct alignas(kAlignment) Claims {
    std::array<std::atomic<uint8_t>, kAlignment> taken{};
  };

  int shares_of(const Job& job) const { return std::min(job.threads, threads_); }
  int pieces_in_share(const Job& job) const;
  std::atomic<uint8_t>& taken(int job, int thread) {
    return claims_[job / kAlignment * threads_ + thread].taken[job % kAlignment];
  }

  const Phase* phase_ = nullptr;
  int threads_ = 1;
  std::vector<Pieces> pieces_;  // By job.
  std::vector<Claims> claims_;
  Signal signal_;
};

}  // namespace wick
