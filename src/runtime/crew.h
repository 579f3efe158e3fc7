// Threads that work on a task while its owner does something else, and that the owner can join.
#pragma once

#include <memory>
#include <thread>

#include "runtime/rounds.h"

namespace wick {

/// To the task it is a team, whose last seat is the owner's. One thread at a time may own it.
///
/// The threads are borrowed from a `source`, on behalf of a new thread, and given back when no task
/// has come for a few milliseconds. OpenMP thus counts them, and while they outnumber the cores,
/// the owner's own team sleeps between its regions, and does not spin on the cores that these need.
class Crew final : public Team {
 public:
  explicit Crew(Team& source) : source_(source) {}
  /// It must have no task.
  ~Crew() override;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// The last task must have been joined. `threads` counts the owner, and is 2 or more. This throws
  /// if the system refuses a thread, and the task must not.
  void start(int threads, std::function<void()> task);
  /// Works in the last seat until the task has returned.
  void join();

  int threads() const override { return threads_; }
  void run_team(int, const Work& work) override { rounds_.lead(work); }

 private:
  enum class State : uint8_t { Gone, Idle, Busy };

  void lead();
  void dismiss();

  Team& source_;
  int threads_ = 0;
  std::thread leader_;
  std::function<void()> task_;
  alignas(kAlignment) std::atomic<State> state_ = State::Gone;
  Rounds rounds_;
};

}  // namespace wick
