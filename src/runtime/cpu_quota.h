// How much of the processors' time a container may use.
#pragma once

#include <filesystem>
#include <optional>

namespace wick {

/// The cores that the tightest quota on this process's control groups pays for, rounded up. Both
/// versions of cgroups count. Tests name a `root` of their own.
std::optional<int> cores_in_quota(const std::filesystem::path& root = "/");

}  // namespace wick
