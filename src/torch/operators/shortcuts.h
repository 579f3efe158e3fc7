// What the kernels that bypass PyTorch's layers above the device have in common.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "device/options.h"
#include "torch/record/operator.h"

namespace torch {
class Library;
}

namespace wick::bridge {

/// The keys that a plain device tensor has, or that are on for every call.
inline constexpr c10::DispatchKeySet kPlainKeys({c10::DispatchKey::PrivateUse1,
                                                 c10::DispatchKey::AutogradPrivateUse1,
                                                 c10::DispatchKey::ADInplaceOrView,
                                                 c10::DispatchKey::AutocastPrivateUse1,
                                                 c10::DispatchKey::BackendSelect});

/// Whether it is a device tensor, and no subclass, wrapper or lazy view.
inline bool is_plain_device_tensor(const at::Tensor& tensor) {
  return tensor.is_privateuseone() && kPlainKeys.has_all(tensor.key_set());
}

/// Whether nothing on this thread needs to see the very operators that eager calls.
inline bool may_take_shortcuts() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const Options& options = current_options();
  return kPlainKeys.has_all(keys.included_) &&
         keys.excluded_.has(c10::DispatchKey::AutocastPrivateUse1) &&
         options.numerics == Numerics::Fast && options.compile != CompileMode::Never;
}

/// Whether it is a plain float tensor of the input's dtype, which neither kind of autograd follows.
bool is_inert(const at::Tensor& tensor, const at::Tensor& input);

/// An operator outside the table. Its first argument gives the common type and the result's layout.
const DeviceOperator& shortcut(std::string_view name, Lowering lowering, TableEntry::Layout layout,
                               bool is_exact = false);

/// `above_autograd` is the same namespace on the device's autograd key.
void register_shortcuts(torch::Library& aten, torch::Library& above_autograd);

}  // namespace wick::bridge
