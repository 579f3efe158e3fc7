// Work that one thread hands to whichever others are waiting for some.
#pragma once

#include "runtime/signal.h"
#include "runtime/team.h"

namespace wick {

class Rounds {
 public:
  static constexpr std::chrono::milliseconds kPatience{1};

  /// As `Team::run_team`, with the threads that are in `serve`.
  void lead(const Team::Work& work) {
    work_ = &work;
    ++round_;
    signal.notify();
    work(0);
    ++round_;
    signal.wait([this] { return working_ == 0; }, kPatience);
  }

  /// Takes part in each round, until the condition holds between two.
  template <typename Condition>
  void serve(int thread, const Condition& is_over) {
    for (int64_t served = 0;;) {
      int64_t round = 0;
      const auto is_new = [&] { return round % 2 == 1 && round != served; };
      signal.wait(
          [&] {
            round = round_;
            return is_new() || is_over();
          },
          kPatience);
      if (!is_new()) return;
      served = round;
      ++working_;
      if (round_ == round) (*work_)(thread);
      if (--working_ == 0) signal.notify();
    }
  }

  /// Whoever changes such a condition must notify it.
  Signal signal;

 private:
  const Team::Work* work_ = nullptr;
  /// Odd while threads may join in the work.
  std::atomic<int64_t> round_ = 0;
  std::atomic<int> working_ = 0;
};

}  // namespace wick
