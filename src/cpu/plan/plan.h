// A schedule at actual extents: machine code, its arguments, and a place for every buffer.
#pragma once

#include "cpu/plan/arena.h"
#include "cpu/plan/kernel_cache.h"
#include "cpu/schedule/schedule.h"

namespace wick {

struct KernelCall {
  std::shared_ptr<const CompiledKernel> kernel;
  Words arguments;
  int64_t tasks = 1;
  bool is_parallel = false;
  /// Whether it is parallel, and long enough for threads to even out their shares.
  bool is_long = false;
  int64_t workspace_bytes = 0;
  // For the profiler.
  const Step* step = nullptr;
  Words extents;
  int64_t bytes = 0;
  double operations = 0;
};

/// Kernels that run in one parallel region, and then what must run outside the team.
struct Phase {
  std::vector<std::shared_ptr<const KernelCall>> kernels;
  bool is_parallel = false;
  const Step* then = nullptr;
  /// If that is a Save: the same, at the plan's extents.
  std::shared_ptr<const Save> save;
  /// Library results that nothing needs after this phase.
  std::vector<int> expired;
};

/// Immutable once made. It refers to its schedule, which must outlive it.
struct Plan {
  const Schedule* schedule = nullptr;
  std::vector<Phase> phases;
  /// The buffers that some step uses.
  std::vector<int> buffers;
  Words bytes;  // By buffer.
  ArenaPlan arena;
  int64_t workspace_bytes = 0;  // For each thread.
  std::vector<std::shared_ptr<const Plan>> recipes;
  /// For each of the schedule's private outputs: its rows and columns.
  std::vector<std::array<int64_t, 2>> private_layouts;
  /// For a recipe: equal for two plans, of any programs, that do the same to their storages.
  Words identity;
};

/// Returns false if it failed. Each storage is then as it was, or else holds the error.
[[nodiscard]] bool run(const Plan& plan, const Trace& trace, Host& host);

}  // namespace wick
