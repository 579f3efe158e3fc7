// Copies, and the commonest layers where no gradient is wanted, recorded in one step.
//
// PyTorch splits each into views, scratch tensors and further trips through the dispatcher, which
// take longer than the recording does.

#include "torch/operators/shortcuts.h"

#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/batch_norm_native.h>
#include <ATen/ops/clone_native.h>
#include <ATen/ops/conv2d_native.h>
#include <ATen/ops/linear_native.h>
#include <torch/library.h>

#include "lower/aten/shortcuts.h"
#include "torch/record/unboxed.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

bool is_absent_or_per_channel(const OptionalTensor& tensor, const Tensor& input, int64_t channels) {
  return !is_given(tensor) ||
         (is_inert(*tensor, input) && tensor->dim() == 1 && tensor->numel() == channels);
}

Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  // For other inputs, eager's result need not be contiguous.
  if (!is_inert(weight, input) || !is_inert(input, input) || weight.dim() != 2 || input.dim() < 2 ||
      !input.is_contiguous() || input.size(-1) != weight.size(1) ||
      !is_absent_or_per_channel(bias, input, weight.size(0)) || !may_take_shortcuts()) {
    return at::native::linear(input, weight, bias);
  }
  static const DeviceOperator& op =
      shortcut("aten::linear", shortcuts::linear, TableEntry::Layout::Contiguous);
  return record_unboxed(op, input, weight, bias);
}

Tensor batch_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                  const OptionalTensor& mean, const OptionalTensor& variance, bool training,
                  double momentum, double eps, bool uses_cudnn) {
  const auto fits = [&](const OptionalTensor& tensor) {
    return is_absent_or_per_channel(tensor, input, input.size(1));
  };
  if (training || !is_inert(input, input) || input.dim() < 2 || !is_given(mean) ||
      !is_given(variance) || !fits(weight) || !fits(bias) || !fits(mean) || !fits(variance) ||
      !may_take_shortcuts()) {
    return at::native::batch_norm(input, weight, bias, mean, variance, training, momentum, eps,
                                  uses_cudnn);
  }
  static const DeviceOperator& op =
      shortcut("aten::batch_norm", shortcuts::batch_norm, TableEntry::Layout::BatchNorm);
  return record_unboxed(op, input, weight, bias, mean, variance, false, 0.0, eps, false);
}

/// A boxed list takes two allocations, so the usual strides, paddings and dilations are made once.
c10::IValue boxed(c10::IntArrayRef numbers) {
  constexpr int64_t kPairs = 4;
  static const auto* pairs = [] {
    auto* made = new std::array<c10::IValue, kPairs>;
    for (int64_t i = 0; i < kPairs; ++i) (*made)[i] = std::vector{i, i};
    return made;
  }();
  const bool is_usual =
      numbers.size() == 2 && numbers[0] == numbers[1] && numbers[0] >= 0 && numbers[0] < kPairs;
  return is_usual ? (*pairs)[numbers[0]] : c10::IValue(numbers);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
              c10::SymIntArrayRef stride, c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation,
              c10::SymInt groups) {
  if (!is_inert(weight, input) || !is_inert(input, input) || input.dim() != 4 ||
      weight.dim() != 4 || !is_absent_or_per_channel(bias, input, weight.size(0)) ||
      !may_take_shortcuts()) {
    return at::native::conv2d_symint(input, weight, bias, stride, padding, dilation,
                                     std::move(groups));
  }
  static const DeviceOperator& op = device_operator("aten::convolution");
  return record_unboxed(op, input, weight, bias, boxed(C10_AS_INTARRAYREF_SLOW(stride)),
                        boxed(C10_AS_INTARRAYREF_SLOW(padding)),
                        boxed(C10_AS_INTARRAYREF_SLOW(dilation)), false, boxed({0, 0}),
                        groups.expect_int());
}

bool is_copied_as_it_lies(const Tensor& self, std::optional<at::MemoryFormat> format) {
  return is_plain_device_tensor(self) && self.is_non_overlapping_and_dense() &&
         format.value_or(at::MemoryFormat::Preserve) == at::MemoryFormat::Preserve;
}

Tensor copy_as(const Tensor& self, at::ScalarType type) {
  static const DeviceOperator& op = device_operator("aten::copy_");
  Tensor copy = make_tensor(type, self.sizes(), self.strides());
  record_unboxed(op, copy, self, false);
  return copy;
}

Tensor clone(const Tensor& self, std::optional<at::MemoryFormat> format) {
  return is_copied_as_it_lies(self, format) ? copy_as(self, self.scalar_type())
                                            : at::native::clone(self, format);
}

Tensor convert(const Tensor& self, std::optional<at::ScalarType> type,
               std::optional<at::Layout> layout, std::optional<at::Device> device,
               std::optional<bool> pin_memory, bool non_blocking,
               std::optional<at::MemoryFormat> format) {
  if (type && c10::isFloatingType(*type) && is_copied_as_it_lies(self, format) &&
      layout.value_or(at::kStrided) == at::kStrided &&
      device.value_or(the_device()) == the_device() && !pin_memory.value_or(false)) {
    return copy_as(self, *type);
  }
  return at::native::_to_copy(self, type, layout, device, pin_memory, non_blocking, format);
}

void register_layers(torch::Library& aten) {
  aten.impl("linear", TORCH_FN(linear));
  aten.impl("batch_norm", TORCH_FN(batch_norm));
  aten.impl("conv2d", TORCH_FN(conv2d));
}

}  // namespace

bool is_inert(const Tensor& tensor, const Tensor& input) {
  return is_plain_device_tensor(tensor) && tensor.dtype() == input.dtype() && tensor.numel() > 0 &&
         tensor.is_floating_point() && !(c10::GradMode::is_enabled() && tensor.requires_grad()) &&
         !tensor._fw_grad(0).defined();
}

// Never destroyed: traces refer to it.
const DeviceOperator& shortcut(std::string_view name, Lowering lowering, TableEntry::Layout layout,
                               bool is_exact) {
  return *new DeviceOperator({.name = name,
                              .lowering = lowering,
                              .geometry = TableEntry::Geometry::Lowering,
                              .common = TableEntry::Common::First,
                              .is_exact = is_exact,
                              .deciding = {1},
                              .results = {{layout, {0}}}},
                             nullptr);
}

void register_shortcuts(torch::Library& aten, torch::Library& above_autograd) {
  register_layers(aten);
  register_layers(above_autograd);
  aten.impl("clone", TORCH_FN(clone));
  aten.impl("_to_copy", TORCH_FN(convert));
}

}  // namespace wick::bridge
