// Lets a run begin before its caller has bound all the ports, or knows that it wants the result.
#pragma once

#include "runtime/signal.h"

namespace wick {

/// One thread moves it, and those of the run wait at it.
class Gate {
 public:
  /// Call it between runs.
  void reset() { limit_ = 0; }
  /// Lets the steps before this one run.
  void open_up_to(int step) {
    if (limit_.load(std::memory_order_relaxed) == step) return;
    limit_ = step;
    signal_.notify();
  }
  /// The run then skips what is left of it.
  void abandon() { open_up_to(kAbandoned); }

  /// Gives whether the step is to run.
  bool wait_for(int step) {
    signal_.wait([&] { return limit_ > step || is_abandoned(); }, kPatience);
    return !is_abandoned();
  }
  bool is_abandoned() const { return limit_ == kAbandoned; }

 private:
  static constexpr int kAbandoned = -1;
  static constexpr std::chrono::milliseconds kPatience{2};

  alignas(kAlignment) std::atomic<int> limit_ = 0;
  Signal signal_;
};

}  // namespace wick
