// Times kernels, for `profile()` and for PyTorch's profiler.
#pragma once

#include "device/observer.h"

namespace wick::bridge {

/// Null unless one of the two is on. Call it under the device lock.
KernelObserver* kernel_timer();

}  // namespace wick::bridge
