// Runs a trace operator by operator on the host framework's kernels.
#pragma once

#include "device/device_trace.h"
#include "device/host.h"

namespace wick {

/// It serves small one-off traces, and finds the error in a program that failed, as it behaves
/// like eager: after a failure, writes to storages that had contents by then are dropped, and newer
/// storages that depend on it, or on a dropped write, hold the error. Returns the first error, if
/// any. Call it under the device lock, which it lets go of for each operator.
std::exception_ptr interpret(const DeviceTrace& trace, Host& host);

}  // namespace wick
