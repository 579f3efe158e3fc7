// The way out for an operator that must meet CPU's autograd or autocast, not only its kernel, or
// whose tensors are not strided.
#pragma once

#include <ATen/core/boxing/KernelFunction.h>

namespace wick::bridge {

/// Runs it on CPU copies, to and from which gradients flow, and copies back what it writes. Each
/// direction counts as a fallback.
void run_between_copies(const c10::OperatorHandle& op, c10::Stack* stack);

}  // namespace wick::bridge
