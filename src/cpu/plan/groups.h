// Forms groups, and plans them.
#pragma once

#include "cpu/kernels/launch.h"
#include "cpu/schedule/schedule.h"

namespace wick {

/// A member's table of addresses lies on the stack.
inline constexpr int kMostMemberAccesses = 64;

/// Joins runs of nests into groups, where the traffic that this saves outweighs the work that
/// neighbouring bands repeat, on the target's cores.
void form_groups(Schedule& schedule, const Target& target);

/// The code need not be there until the call is made.
using RequestCode = std::function<std::shared_ptr<const MachineCode>(kernels::Launch&)>;

/// Of any step that is a kernel. Each band of a group is a task, which calls the members' ordinary
/// kernels on their parts. So a group needs no generator, and shares code with nests that are in
/// none.
KernelCall plan_call(const Step& step, const Schedule& schedule, const Words& replay,
                     const kernels::Machine& machine, const RequestCode& request);

}  // namespace wick
