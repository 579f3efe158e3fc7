// Which steps of a schedule use each buffer, and which must wait for each other.
#pragma once

#include "cpu/schedule/schedule.h"
#include "runtime/arena.h"

namespace wick {

struct Dependencies {
  explicit Dependencies(const Schedule& schedule);

  // By buffer. The lifetimes have only their steps.
  std::vector<Lifetime> lifetimes;
  std::vector<int> first_writes;
  /// By step: the last one that writes what it uses, or uses what it writes, or -1.
  std::vector<int> conflicts;
  /// As in an `Interface`.
  std::vector<int> first_parameter_uses;
};

}  // namespace wick
