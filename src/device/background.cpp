#include "device/background.h"

#include <cstdlib>
#include <deque>
#include <optional>
#include <system_error>

#include "device/lock.h"
#include "runtime/crew.h"
#include "support/words.h"

namespace wick {
namespace {

// Each holds a copy of a trace. Past this, the caller compiles no faster than it can be served.
constexpr int kMostWaiting = 8;

struct Background {
  std::deque<BackgroundTask> waiting;
  std::optional<Crew> crew;
  bool is_busy = false;
};

constinit UnderDeviceLock<Background> background;
constinit std::atomic<bool> has_been_used = false;

void work_through_tasks() {
  const DeviceLock lock = lock_device();
  while (!background->waiting.empty()) {
    const BackgroundTask task = std::move(background->waiting.front());
    background->waiting.pop_front();
    task(*background->crew);
  }
  background->is_busy = false;
  announce_change();
}

void stop_if_used() {
  if (!has_been_used) return;
  const DeviceLock lock = lock_device();
  stop_background();
}

}  // namespace

bool run_in_background(Team& source, const BackgroundTask& task) {
  auto& [waiting, crew, is_busy] = *background;
  if (count(waiting) == kMostWaiting) return false;
  // For an exit from another thread.
  if (!has_been_used.exchange(true)) std::atexit(stop_if_used);
  if (!is_busy) {
    if (!crew) crew.emplace(source);
    crew->join();
    try {
      // The last seat stays empty.
      crew->start(std::max(source.threads() / 2, 1) + 1, work_through_tasks);
    } catch (const std::exception&) {
      return false;
    }
    is_busy = true;
  }
  waiting.push_back(task);
  return true;
}

void wait_for_background() {
  wait_until([] { return !background->is_busy; });
}

void stop_background() {
  background->waiting.clear();
  wait_for_background();
  if (background->crew) background->crew->join();
  background->crew.reset();
}

void stop_background_at_exit() {
  // It is destroyed before any static object, even one that is made later.
  thread_local const struct Guard {
    ~Guard() { stop_if_used(); }
  } guard;
}

}  // namespace wick
