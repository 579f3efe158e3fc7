// Composite operators whose kernels read their operands' bytes without asking what device they are
// on. PyTorch has no hook for a const pointer, so they would read the sentinel, and must run on CPU
// aliases instead. `make sweep-operators` finds those of a new release.
#pragma once

#include "torch/api/registration.h"

namespace wick::bridge {

void register_raw_readers(torch::Library& aten, torch::Library& above_autograd);

}  // namespace wick::bridge
