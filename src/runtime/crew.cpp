#include "runtime/crew.h"

namespace wick {
namespace {

constexpr std::chrono::milliseconds kLongestIdle{5};

}  // namespace

Crew::~Crew() { dismiss(); }

void Crew::dismiss() {
  state_ = State::Gone;
  rounds_.signal.notify();
  if (leader_.joinable()) leader_.join();
}

void Crew::start(int threads, std::function<void()> task) {
  task_ = std::move(task);
  if (State idle = State::Idle;
      threads == threads_ && state_.compare_exchange_strong(idle, State::Busy))
    return rounds_.signal.notify();
  dismiss();
  threads_ = threads;
  state_ = State::Busy;
  try {
    leader_ = std::thread([this] {
      source_.run_team(threads_, [this](int thread) {
        if (thread == 0) return lead();
        if (thread + 1 < threads_) rounds_.serve(thread, [this] { return state_ == State::Gone; });
      });
    });
  } catch (...) {
    state_ = State::Gone;
    throw;
  }
}

void Crew::lead() {
  while (true) {
    rounds_.signal.wait([this] { return state_ != State::Idle; }, Rounds::kPatience, kLongestIdle);
    State seen = State::Idle;
    if (state_.compare_exchange_strong(seen, State::Gone) || seen == State::Gone) break;
    task_();
    state_ = State::Idle;
    rounds_.signal.notify();
  }
  rounds_.signal.notify();
}

void Crew::join() {
  rounds_.serve(threads_ - 1, [this] { return state_ != State::Busy; });
}

}  // namespace wick
