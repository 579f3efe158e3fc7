#include "runtime/crew.h"

namespace wick {
namespace {

constexpr std::chrono::milliseconds kPatience{1};
constexpr std::chrono::milliseconds kLongestIdle{5};

}  // namespace

Crew::~Crew() { dismiss(); }

void Crew::dismiss() {
  state_ = State::Gone;
  signal_.notify();
  if (leader_.joinable()) leader_.join();
}

void Crew::start(int threads, std::function<void()> task) {
  task_ = std::move(task);
  if (State idle = State::Idle;
      threads == threads_ && state_.compare_exchange_strong(idle, State::Busy))
    return signal_.notify();
  dismiss();
  threads_ = threads;
  state_ = State::Busy;
  try {
    leader_ = std::thread([this] {
      source_.run_team(threads_, [this](int thread) {
        if (thread == 0) return lead();
        if (thread + 1 < threads_) serve(thread, [this] { return state_ == State::Gone; });
      });
    });
  } catch (...) {
    state_ = State::Gone;
    throw;
  }
}

void Crew::lead() {
  while (true) {
    signal_.wait([this] { return state_ != State::Idle; }, kPatience, kLongestIdle);
    State seen = State::Idle;
    if (state_.compare_exchange_strong(seen, State::Gone) || seen == State::Gone) break;
    task_();
    state_ = State::Idle;
    signal_.notify();
  }
  signal_.notify();
}

template <typename Condition>
void Crew::serve(int thread, const Condition& is_over) {
  for (int64_t served = 0;;) {
    int64_t round = 0;
    const auto is_new = [&] { return round % 2 == 1 && round != served; };
    signal_.wait(
        [&] {
          round = round_;
          return is_new() || is_over();
        },
        kPatience);
    if (!is_new()) return;
    served = round;
    ++working_;
    if (round_ == round) (*work_)(thread);
    if (--working_ == 0) signal_.notify();
  }
}

void Crew::join() {
  serve(threads_ - 1, [this] { return state_ != State::Busy; });
}

void Crew::run_team(int, const Work& work) {
  work_ = &work;
  ++round_;
  signal_.notify();
  work(0);
  ++round_;
  signal_.wait([this] { return working_ == 0; }, kPatience);
}

}  // namespace wick
