// A team for tests.
#pragma once

#include <thread>
#include <vector>

#include "runtime/team.h"

namespace wick {

class Threads final : public Team {
 public:
  explicit Threads(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run_team(const std::function<void(int, int)>& work) override {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads_; ++thread) others.emplace_back(work, thread, threads_);
    work(0, threads_);
  }

 private:
  int threads_;
};

}  // namespace wick
