// A team for tests.
#pragma once

#include <thread>
#include <vector>

#include "runtime/team.h"

namespace wick {

inline void run_on_new_threads(int threads, const Team::Work& work) {
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
  work(0);
}

class Threads final : public Team {
 public:
  explicit Threads(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run_team(int threads, const Work& work) override { run_on_new_threads(threads, work); }

 private:
  int threads_;
};

}  // namespace wick
