// The threads that the runtime borrows from whoever embeds it.
#pragma once

#include <functional>

namespace wick {

class Team {
 public:
  virtual ~Team() = default;

  virtual int threads() const = 0;
  /// Calls `work` on every thread at once, this one among them. It must not throw.
  virtual void run_team(const std::function<void(int thread, int threads)>& work) = 0;
};

}  // namespace wick
