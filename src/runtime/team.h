// The threads that the runtime borrows from whoever embeds it.
#pragma once

#include <functional>

namespace wick {

class Team {
 public:
  using Work = std::function<void(int thread)>;

  virtual ~Team() = default;

  /// How many the calling thread may use.
  virtual int threads() const = 0;
  /// Calls `work` as thread 0, and side by side on as many of the other `threads` as can be had.
  /// Thread 0 must thus be able to do it all. It must not throw.
  virtual void run_team(int threads, const Work& work) = 0;
};

/// Calls `work` for each number below `items`, on whichever thread is free. When all are done, it
/// throws the error of the lowest that had one.
void for_each_in_team(Team& team, int items, const std::function<void(int)>& work);

}  // namespace wick
