// What the machine can do at best, as measured with generated loops.
#pragma once

#include <array>

#include "cpu/model/target.h"
#include "runtime/team.h"

namespace wick {

/// The three caches, and then memory.
inline constexpr int kMemoryLevels = 4;
using ByLevel = std::array<double, kMemoryLevels>;

/// For all the threads of a team together, in a second.
struct Peaks {
  /// Of float32. A multiply-add is two.
  double operations = 0;
  ByLevel bytes{};
};

/// The nearest level that holds so much, if the threads share it out.
int level_holding(int64_t bytes, const Target& target, int threads);

/// Takes about a third of a second, and 256 MiB meanwhile.
Peaks measure_peaks(const Target& target, Team& team);

}  // namespace wick
