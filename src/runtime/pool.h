// A team with threads of its own, for where no framework lends any.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "runtime/rounds.h"

namespace wick {

/// The physical cores that this process may run on, within its container's quota.
int available_cores();

/// One thread at a time may use it. The others start with its first work, and again after a `fork`.
class Pool final : public Team {
 public:
  explicit Pool(int threads) : threads_(threads) {}
  ~Pool() override { forget_if_forked(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  int threads() const override { return threads_; }
  void run_team(int threads, const Work& work) override;

 private:
  struct Workers {
    explicit Workers(int threads);
    ~Workers();

    pid_t process;
    Rounds rounds;
    std::atomic<bool> are_dismissed = false;
    std::vector<std::thread> members;
  };

  void forget_if_forked();

  int threads_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace wick
