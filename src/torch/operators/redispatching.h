// Operators of networks that only call other operators, and so need no lowering.
#pragma once

#include "torch/api/registration.h"

namespace wick::bridge {

void register_redispatching_kernels(torch::Library& aten, torch::Library& above_autograd);

}  // namespace wick::bridge
