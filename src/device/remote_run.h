// Runs an accelerator's executable on the storages of a trace.
#pragma once

#include "device/runner.h"

namespace wick {

/// As `Runner::run`. The storages keep whatever copies the run has made, on either side.
[[nodiscard]] bool run_remotely(Runner& runner, const Executable& executable,
                                const DeviceTrace& trace);

}  // namespace wick
