// Calls that CPU eager would accept, but that no device does, or that this one cannot serve.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace wick::bridge {

/// Throws PyTorch's usual error if an ATen operator is given both device and host tensors.
void refuse_mixed_devices(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);
/// The kernel of every operator on a quantized device tensor.
[[noreturn]] void refuse_quantized(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace wick::bridge
