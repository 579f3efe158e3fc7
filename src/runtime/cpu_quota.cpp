#include "runtime/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "support/words.h"

namespace wick {
namespace {

using Path = std::filesystem::path;

/// No quota reads "max" in the second version, and -1 in the first.
std::optional<int> quota_in(const Path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

std::optional<int> cores_in_quota(const Path& root) {
  std::optional<int> fewest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    // A container may see its own group at the top, under whatever name the host gives it.
    const Path top = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (Path path = Path(group).relative_path();; path = path.parent_path()) {
      if (const std::optional<int> cores = quota_in(top / path))
        fewest = std::min(fewest.value_or(*cores), *cores);
      if (path.empty()) break;
    }
  }
  return fewest;
}

}  // namespace wick
