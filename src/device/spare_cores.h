// The cores that idle while a thread records, and whether they really are idle.
#pragma once

#include <optional>

#include "runtime/crew.h"

namespace wick {

/// Other processes, threads and thread pools may want them too. That shows as time in which the
/// crew's first thread was neither running nor asleep, and it then leaves them alone for a while.
/// Use it under the device lock, except as noted.
class SpareCores {
 public:
  bool are_wanted_elsewhere() const { return Clock::now() < wanted_until_; }

  /// Returns false if the system refuses a thread. The task is given its team.
  bool start(Team& source, int threads, std::function<void(Team&)> task);
  /// Helps until the task is done. Whoever started it may call this without the lock.
  void join() { crew_->join(); }
  /// Call it after that.
  void take_stock();
  /// Ends the threads, which must have no task.
  void dismiss() { crew_.reset(); }

 private:
  std::optional<Crew> crew_;
  // Since the last verdict.
  Clock::duration awake_{};
  Clock::duration running_{};
  Clock::duration next_pause_{};
  Clock::time_point wanted_until_;
};

}  // namespace wick
