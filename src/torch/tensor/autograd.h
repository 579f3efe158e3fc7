// The device's few dealings with the autograd engine.
#pragma once

namespace wick::bridge {

/// Backward then joins this thread's trace, obeys its options and starts no second OpenMP team.
void keep_backward_on_this_thread();

bool is_in_backward();

/// Whether the engine is adding to a leaf's `.grad`.
bool is_accumulating_gradient();

}  // namespace wick::bridge
