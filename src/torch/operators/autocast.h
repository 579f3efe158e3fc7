// `torch.autocast("wick")`, which follows CPU's rules.
#pragma once

#include <ATen/core/boxing/KernelFunction.h>

namespace wick::bridge {

/// The kernel of every operator on the device's autocast key.
void autocast(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack);

}  // namespace wick::bridge
