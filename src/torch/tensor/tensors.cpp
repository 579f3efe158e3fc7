// Operators that only make tensors or change their metadata. None of them is recorded.

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include "torch/api/registration.h"
#include "torch/tensor/autograd.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using std::optional;

c10::DimVector strides_in(IntArrayRef sizes, optional<at::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  if (format.value_or(at::MemoryFormat::Contiguous) == at::MemoryFormat::Contiguous) {
    // This throws where the strides would overflow.
    at::detail::computeStorageNbytesContiguous(sizes, 1);
    return c10::contiguous_strides(sizes);
  }
  return c10::DimVector(at::detail::empty_meta(sizes, at::kByte, format).strides());
}

bool fills_uninitialized_memory() {
  const at::Context& context = at::globalContext();
  return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<at::ScalarType> type,
                     optional<at::Layout> layout, optional<at::Device> device,
                     optional<bool> pin_memory) {
  if (device) check_device(*device);
  TORCH_CHECK(layout.value_or(at::kStrided) == at::kStrided, "wick: tensors must be strided");
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  at::detail::check_size_nonnegative(sizes);
  keep_backward_on_this_thread();
  Tensor tensor = make_tensor(c10::dtype_or_default(type), sizes, strides);
  if (fills_uninitialized_memory()) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

Tensor empty(IntArrayRef sizes, optional<at::ScalarType> type, optional<at::Layout> layout,
             optional<at::Device> device, optional<bool> pin_memory,
             optional<at::MemoryFormat> format) {
  return empty_strided(sizes, strides_in(sizes, format), type, layout, device, pin_memory);
}

const Tensor& resize(const Tensor& self, IntArrayRef sizes, optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", *format);
  const auto bytes = static_cast<int64_t>(self.storage().nbytes());
  if (format || self.sizes() != sizes) set_geometry(self, sizes, strides_in(sizes, format));
  if (fills_uninitialized_memory()) at::native::fill_resize_deterministic_(self, bytes);
  return self;
}

Tensor& set_storage(Tensor& self, at::Storage storage, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  if (!strides.empty()) {
    set_geometry(self, sizes, strides);
  } else {
    set_geometry(self, sizes,
                 self.sizes() == sizes ? c10::DimVector(self.strides()) : strides_in(sizes, {}));
  }
  return self;
}

Tensor& set_nothing(Tensor& self) { return set_storage(self, make_storage(0), 0, {0}, {1}); }

/// Memory is never reused before the work that needs it has run, whatever the stream.
void record_stream(Tensor&, c10::Stream) {}

/// Lets `module.to()` move a parameter in place, so that tied weights and optimizers follow it.
bool has_compatible_shallow_copy_type(const Tensor& self, const Tensor& from) {
  const auto is_plain = [](const Tensor& tensor) {
    return (tensor.is_cpu() || is_on_device(tensor)) && tensor.layout() == at::kStrided &&
           !tensor.is_quantized() && !tensor.is_nested() &&
           !tensor.key_set().has(c10::DispatchKey::Python);
  };
  return (is_plain(self) && is_plain(from)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

}  // namespace

void register_tensor_operators(torch::Library& aten) {
  aten.impl("empty.memory_format", TORCH_FN(empty));
  aten.impl("empty_strided", TORCH_FN(empty_strided));
  aten.impl("resize_", TORCH_FN(resize));
  aten.impl("set_", TORCH_FN(set_nothing));
  aten.impl("set_.source_Storage", TORCH_FN(at::native::set_));
  aten.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  aten.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  aten.impl("record_stream", TORCH_FN(record_stream));
  aten.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  aten.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  aten.impl("view", TORCH_FN(at::native::view));
  aten.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  aten.impl("unfold", TORCH_FN(at::native::unfold));
  aten.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  aten.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));
  aten.impl("_has_compatible_shallow_copy_type", TORCH_FN(has_compatible_shallow_copy_type));
}

}  // namespace wick::bridge
