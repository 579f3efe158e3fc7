#include "runtime/team.h"

#include <atomic>
#include <exception>
#include <vector>

namespace wick {

void for_each_in_team(Team& team, int items, const std::function<void(int)>& work) {
  std::vector<std::exception_ptr> errors(items);
  std::atomic<int> next = 0;
  team.run_team(team.threads(), [&](int) {
    for (int item = next++; item < items; item = next++) {
      try {
        work(item);
      } catch (...) {
        errors[item] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace wick
