#include "runtime/pool.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "runtime/cpu_quota.h"
#include "support/error.h"
#include "support/words.h"

namespace wick {

int available_cores() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::ifstream siblings(
        text("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    int first = 0;
    cores.insert(siblings >> first ? first : cpu);
  }
  return std::max(std::min(count(cores), cores_in_quota().value_or(count(cores))), 1);
}

Pool::Workers::Workers(int threads) : process(getpid()) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      members.emplace_back(
          [this, thread] { rounds.serve(thread, [this] { return are_dismissed.load(); }); });
    }
  } catch (const std::system_error&) {
    // The system refuses more. The first thread does the shares of those that are absent.
    return;
  }
}

Pool::Workers::~Workers() {
  are_dismissed = true;
  rounds.signal.notify();
  for (std::thread& member : members) member.join();
}

// A child has none of the threads, and can neither join them nor trust their locks.
void Pool::forget_if_forked() {
  if (workers_ && workers_->process != getpid()) std::ignore = workers_.release();
}

void Pool::run_team(int, const Work& work) {
  forget_if_forked();
  if (!workers_) workers_ = std::make_unique<Workers>(threads_);
  workers_->rounds.lead(work);
}

}  // namespace wick
