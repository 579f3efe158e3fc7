#include "device/spare_cores.h"

#include <algorithm>
#include <ctime>
#include <system_error>

namespace wick {
namespace {

using std::chrono::milliseconds;

// Long beside a time slice, and beside the spinning of a team that has just had work.
constexpr milliseconds kTrial{100};
// A thread that shares its core with a busy one gets half.
constexpr double kLeastShare = 0.75;
constexpr Clock::duration kShortestPause = milliseconds(500);
constexpr Clock::duration kLongestPause = std::chrono::seconds(16);

Clock::duration time_on_a_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Clock::time_point time_awake() { return Clock::now() - Signal::time_asleep; }

}  // namespace

bool SpareCores::start(Team& source, int threads, std::function<void(Team&)> task) {
  if (!crew_) crew_.emplace(source);
  try {
    crew_->start(threads, [this, task = std::move(task)] {
      const Clock::time_point awake = time_awake();
      const Clock::duration running = time_on_a_core();
      task(*crew_);
      running_ += time_on_a_core() - running;
      awake_ += time_awake() - awake;
    });
    return true;
  } catch (const std::system_error&) {
    dismiss();
    wanted_until_ = Clock::now() + kLongestPause;
    return false;
  }
}

void SpareCores::take_stock() {
  if (awake_ < kTrial) return;
  next_pause_ = running_ >= kLeastShare * awake_
                    ? Clock::duration{}
                    : std::clamp(2 * next_pause_, kShortestPause, kLongestPause);
  wanted_until_ = Clock::now() + next_pause_;
  awake_ = running_ = {};
}

}  // namespace wick
