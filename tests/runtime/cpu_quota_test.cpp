#include "runtime/cpu_quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>

namespace wick {
namespace {

std::optional<int> cores_with(const std::map<std::string, std::string>& files) {
  const auto root =
      std::filesystem::temp_directory_path() / ("wick-root-" + std::to_string(getpid()));
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents << '\n';
  }
  const std::optional<int> cores = cores_in_quota(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(CpuQuota, TheTightestOfAGroupAndItsParentsCountsAndIsRoundedUp) {
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "0::/pods/one/app"},
                        {"sys/fs/cgroup/pods/cpu.max", "800000 100000"},
                        {"sys/fs/cgroup/pods/one/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pods/one/app/cpu.max", "max 100000"},
                        {"sys/fs/cgroup/pods/two/cpu.max", "100000 100000"}}),
            3);
}

TEST(CpuQuota, AContainerOfTheFirstVersionSeesItsGroupAtTheTop) {
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a:b\n0::/"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            1);
}

TEST(CpuQuota, ThereMayBeNone) {
  EXPECT_EQ(cores_with({}), std::nullopt);
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "1:cpu:/\n0::/../outside"},
                        {"sys/fs/cgroup/cpu.max", "max 100000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

}  // namespace
}  // namespace wick
