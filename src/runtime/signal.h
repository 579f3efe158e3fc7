// How a thread waits for another, when that mostly takes microseconds.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/memory.h"
#include "support/clock.h"

namespace wick {

/// Gives whether the condition came true within that many turns, of some 30 ns each.
template <typename Condition>
bool spin_until(const Condition& holds, int turns) {
  for (; !holds(); --turns) {
    if (turns == 0) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return true;
}

/// Conditions must read, and those who change them write, with sequential consistency.
class Signal {
 public:
  /// Spins at first. It then yields, as the thread that is late may need this core. Past its
  /// `patience` it sleeps, since only an idle core takes over another's threads. Returns false if
  /// the `limit` passes first.
  template <typename Condition>
  bool wait(const Condition& holds, Clock::duration patience,
            Clock::duration limit = std::chrono::years(100)) {
    if (spin_until(holds, kTurnsBeforeYielding)) return true;
    const Clock::time_point start = Clock::now();
    Clock::time_point now = start;
    for (; now - start < patience; now = Clock::now()) {
      std::this_thread::yield();
      if (spin_until(holds, kTurnsBetweenYields)) return true;
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    const bool has_come = woken_.wait_until(lock, start + limit, holds);
    --sleepers_;
    time_asleep += Clock::now() - now;
    return has_come;
  }

  /// Call it after a change that may make a condition true. It only costs if a thread is asleep.
  void notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

  /// This thread's, on all signals.
  static inline thread_local Clock::duration time_asleep{};

 private:
  static constexpr int kTurnsBeforeYielding = 1000;
  static constexpr int kTurnsBetweenYields = 30;

  alignas(kAlignment) std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable woken_;
};

}  // namespace wick
