// Keeps the device usable on both sides of a `fork`.
#pragma once

namespace wick::bridge {

/// From now on a fork waits for the running program, and the child inherits no held lock.
void prepare_for_forks();

}  // namespace wick::bridge
