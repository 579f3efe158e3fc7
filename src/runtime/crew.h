// Threads that work on a task while its owner does something else, and that the owner can join.
#pragma once

#include <memory>
#include <thread>

#include "runtime/signal.h"
#include "runtime/team.h"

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
  void run_team(int threads, const Work& work) override;

 private:
  enum class State : uint8_t { Gone, Idle, Busy };

  void lead();
  /// Takes part in each round of work, until the condition holds between two.
  template <typename Condition>
  void serve(int thread, const Condition& is_over);
  void dismiss();

  Team& source_;
  int threads_ = 0;
  std::thread leader_;
  std::function<void()> task_;
  const Work* work_ = nullptr;
  alignas(kAlignment) std::atomic<State> state_ = State::Gone;
  /// Odd while threads may join in the work.
  std::atomic<int64_t> round_ = 0;
  std::atomic<int> working_ = 0;
  Signal signal_;
};

}  // namespace wick
