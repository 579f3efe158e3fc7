// The `_foreach_` operators and the fused optimizers, recorded item by item.
#pragma once

#include "torch/api/registration.h"

namespace wick::bridge {

void register_list_forms(torch::Library& aten);

}  // namespace wick::bridge
