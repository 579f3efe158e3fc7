// Runs the kernels of a phase on a team of threads.
#pragma once

#include "cpu/plan/plan.h"
#include "device/observer.h"

namespace wick {

/// Each thread has `workspace_bytes` of `workspaces`. Use it under the device lock.
void run_kernels(const Phase& phase, void* const* buffers, char* workspaces,
                 int64_t workspace_bytes, Host& host, KernelObserver* observer);

}  // namespace wick
