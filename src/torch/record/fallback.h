// Runs an operator at once, on PyTorch's CPU kernel and without copying its operands.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace wick::bridge {

/// Only the pending work that the operands need runs first.
void run_at_once(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace wick::bridge
