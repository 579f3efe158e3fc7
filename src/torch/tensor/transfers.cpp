// Copies between the host and the device, and host reads.

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_local_scalar_dense.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include <cstring>

#include "device/recorder.h"
#include "device/runner.h"
#include "torch/api/registration.h"
#include "torch/inspect/request.h"
#include "torch/record/unboxed.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/profiling.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;

Tensor alias_of(const Tensor& tensor, Storage& storage) {
  check_within_storage(tensor);
  return alias_tensor(alias_storage(storage.memory(), storage.bytes()), tensor);
}

/// Of a large storage on an accelerator, only the part that the tensor reaches is fetched.
Tensor readable_alias_of(const Tensor& tensor, Storage& storage) {
  const std::shared_ptr<Remote> remote = storage.failure() ? nullptr : storage.remote_only();
  if (!remote || tensor.numel() == 0) return alias_of(tensor, storage);
  check_within_storage(tensor);
  const int64_t start = tensor.storage_offset() * tensor.element_size();
  const auto reach = static_cast<int64_t>(
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize()));
  if (2 * reach > storage.bytes() || start + reach > remote->bytes())
    return alias_of(tensor, storage);
  const Memory part = Residence{.remote = remote, .start = start}.fetch_window(reach);
  Tensor alias = alias_tensor(alias_storage(part, reach), tensor);
  alias.unsafeGetTensorImpl()->set_storage_offset(0);
  return alias;
}

/// Waking PyTorch's threads for a short copy would cost about what it saves, and leave them
/// spinning on the cores that a head start needs.
Tensor& copy_on_host(Tensor& target, const Tensor& source) {
  constexpr size_t kLongestOnOneThread = size_t{1} << 20;
  const auto is_plain = [](const Tensor& tensor) {
    return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
           !tensor.is_quantized() && !tensor.is_conj() && !tensor.is_neg() &&
           !tensor._is_zerotensor() && tensor.is_contiguous() && tensor.numel() > 0;
  };
  const PlainKernels plain;
  const DeviceWork work;
  if (!is_plain(target) || !is_plain(source) || target.dtype() != source.dtype() ||
      target.sizes() != source.sizes() || target.nbytes() > kLongestOnOneThread)
    return target.copy_(source);
  std::memmove(target.mutable_data_ptr(), source.const_data_ptr(), target.nbytes());
  return target;
}

/// Every host read runs the thread's whole trace, so that no error stays unseen behind it.
Tensor read_on_host(const Tensor& tensor) {
  if (tensor._is_zerotensor()) return tensor.new_zeros(tensor.sizes(), at::kCPU);
  const Request request(Purpose::HostRead);
  const DeviceLock lock = lock_device();
  Storage& storage = *core_storage(tensor.storage());
  Recorder::settle(storage, false);
  Recorder::current().flush();
  // Meanwhile another thread may have begun to read it in the private layout.
  Recorder::settle(storage, false);
  return readable_alias_of(tensor, storage);
}

bool try_writing_from_host(const Tensor& target, const Tensor& source) {
  DeviceLock lock = lock_device();
  Storage& storage = *core_storage(target.storage());
  if (!Recorder::current().may_write_at_once(storage)) return false;
  Tensor alias = alias_of(target, storage);
  // Another thread's run would take a copy to the accelerator that is half written.
  if (!has_accelerator()) lock.unlock();
  // Another thread may pack the weights while they are half written, so they change at the end.
  const auto note_change = c10::make_scope_exit([&] {
    const DeviceLock again = lock_device();
    core_storage(target.storage())->mark_changed();
  });
  copy_on_host(alias, source);
  return true;
}

/// Not by `to`, whose new tensor may have a fill pending, and so would come back here for ever.
Tensor on_device(const Tensor& source) {
  if (!source.is_cpu() || source.layout() != at::kStrided || source.is_quantized() ||
      source.is_nested())
    return source.to(the_device());
  Tensor staged =
      make_tensor(source.scalar_type(), source.sizes(),
                  source.is_non_overlapping_and_dense() ? c10::DimVector(source.strides())
                                                        : c10::contiguous_strides(source.sizes()));
  try_writing_from_host(staged, source);
  return staged;
}

Tensor& copy(Tensor& self, const Tensor& source, bool /*non_blocking*/) {
  TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable; clone() gives a mutable one");
  if (!is_on_device(self)) {
    if (self.is_meta()) return self;
    return copy_on_host(self, read_on_host(source));
  }
  if (source._is_zerotensor()) return self.zero_();
  if (self.is_same(source) || (!is_on_device(source) && try_writing_from_host(self, source)))
    return self;
  static const DeviceOperator& op = device_operator("aten::copy_");
  record_unboxed(op, self, on_device(source), false);
  return self;
}

at::Scalar only_element(const Tensor& self) {
  const Tensor alias = read_on_host(self);
  const PlainKernels plain;
  return at::_local_scalar_dense(alias);
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  return target.copy_(source, non_blocking);
}

Tensor copy_from_and_resize(const Tensor& source, const Tensor& target) {
  return target.resize_(source.sizes()).copy_(source);
}

/// Device storages are not copied on write.
Tensor lazy_clone(const Tensor& self) { return self.clone(); }

}  // namespace

void register_transfers(torch::Library& aten) {
  aten.impl("copy_", TORCH_FN(copy));
  aten.impl("_copy_from", TORCH_FN(copy_from));
  aten.impl("_copy_from_and_resize", TORCH_FN(copy_from_and_resize));
  aten.impl("_lazy_clone", TORCH_FN(lazy_clone));
  aten.impl("_local_scalar_dense", TORCH_FN(only_element));
}

}  // namespace wick::bridge
