// Keeps the device whole across a `fork`.
#pragma once

namespace wick {

/// From now on, a fork waits for what other threads run or compile, and both sides go on with all
/// the pending work. Call it once.
void hold_device_still_for_forks();

}  // namespace wick
