// CPU tensors over the device's memory, on which PyTorch's own kernels run.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "runtime/memory.h"

namespace wick::bridge {

/// A CPU storage that shares the memory, and keeps it alive if it has an owner.
c10::Storage alias_storage(Memory memory, int64_t bytes);
at::Tensor alias_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                        c10::IntArrayRef strides, int64_t offset);
/// With the geometry of `model`, and its lazy conjugation, negation or zero.
at::Tensor alias_tensor(c10::Storage storage, const at::Tensor& model);

/// The memory of a CPU storage that a kernel has returned. It is copied if anyone else has it.
Memory adopt(const c10::Storage& storage, bool is_shared);

/// While it lives, operators go straight to their CPU kernels. Pending work can run anywhere, and
/// must not meet the autocast, autograd or Python modes that happen to be on there.
class PlainKernels {
 public:
  PlainKernels();

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  c10::NoGradGuard no_gradients_;
};

}  // namespace wick::bridge
