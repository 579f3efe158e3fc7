// The generators, one file each. One gives nothing for a step that is not its kind.
#pragma once

#include <optional>

#include "cpu/kernels/launch.h"
#include "cpu/schedule/schedule.h"

namespace wick::kernels {

template <typename Step>
using PlanKernel = std::optional<Launch>(const Step&, const Words& replay, const Machine&);

PlanKernel<Nest> plan_winograd;
/// For a depthwise convolution whose windows overlap along its rows.
PlanKernel<Nest> plan_depthwise;
PlanKernel<Nest> plan_contraction;
/// For elementwise work that reads across the order that it writes in.
PlanKernel<Nest> plan_transposing;
PlanKernel<Nest> plan_fused_loops;

// Of attention. The second also takes its gradient.
PlanKernel<Routine> plan_few_queries;
PlanKernel<Routine> plan_many_queries;
PlanKernel<Routine> plan_loop;
PlanKernel<Routine> plan_sort;
PlanKernel<Routine> plan_winograd_gradient;

/// Asks them in turn.
Launch plan_kernel(const Step& step, const Words& replay, const Machine& machine);

}  // namespace wick::kernels
