#include "torch/tensor/aliases.h"

#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "runtime/memory_use.h"

namespace wick::bridge {
namespace {

c10::impl::LocalDispatchKeySet plain_keys() {
  using Key = c10::DispatchKey;
  // Inference mode and the keys that go with it stay as they are.
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  keys.included_ = keys.included_ & c10::default_included_set;
  keys.excluded_ = c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                   c10::DispatchKeySet({Key::Python, Key::PythonTLSSnapshot});
  return keys;
}

}  // namespace

c10::Storage alias_storage(Memory memory, int64_t bytes) {
  void* address = memory.get();
  const auto drop = [](void* owner) { delete static_cast<Memory*>(owner); };
  Memory* owner = memory.use_count() > 0 ? new Memory(std::move(memory)) : nullptr;
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
          c10::DataPtr(address, owner, drop, c10::kCPU), c10::GetCPUAllocator(),
          /*resizable=*/true};
}

at::Tensor alias_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                        c10::IntArrayRef strides, int64_t offset) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(type));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

at::Tensor alias_tensor(c10::Storage storage, const at::Tensor& model) {
  at::Tensor tensor = alias_tensor(std::move(storage), model.scalar_type(), model.sizes(),
                                   model.strides(), model.storage_offset());
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  return tensor;
}

Memory adopt(const c10::Storage& storage, bool is_shared) {
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  // Memory that PyTorch did not allocate may need Python's lock to be freed.
  if (!is_shared && bytes > 0 && storage.resizable()) {
    memory_use.add(storage.mutable_data(), bytes);
    return {storage.mutable_data(), [storage, bytes](void* data) { memory_use.add(data, -bytes); }};
  }
  Memory copy = allocate(bytes);
  if (bytes > 0) std::memcpy(copy.get(), storage.data(), bytes);
  return copy;
}

PlainKernels::PlainKernels() : keys_(plain_keys()) {}

}  // namespace wick::bridge
