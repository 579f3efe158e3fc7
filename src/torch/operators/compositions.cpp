// Operators that the device expresses through others, where CPU has a kernel of its own.

#include <ATen/ExpandUtils.h>
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/_stack_native.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd_native.h>
#include <ATen/ops/cumprod_backward_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/roll_native.h>
#include <ATen/ops/where.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include "device/options.h"
#include "torch/api/registration.h"
#include "torch/export/recorder.h"
#include "torch/record/fallback.h"
#include "torch/record/record.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using Generator = std::optional<at::Generator>;
using torch::jit::Stack;

Tensor& eye(int64_t rows, int64_t columns, Tensor& out) {
  TORCH_CHECK(rows >= 0 && columns >= 0, "wick: eye: sizes cannot be negative, but got ", rows,
              " by ", columns);
  out.resize_({rows, columns}).zero_().diagonal().fill_(1);
  return out;
}

Tensor& square_eye(int64_t size, Tensor& out) { return eye(size, size, out); }

/// PyTorch's form for devices expects the new axis to be there already, and CPU's does not.
Tensor& stack_into(at::TensorList tensors, int64_t dim, Tensor& out) {
  std::vector<Tensor> slices;
  for (const Tensor& tensor : tensors) slices.push_back(tensor.unsqueeze(dim));
  return at::cat_out(out, slices, dim);
}

/// A tensor that is known to be zero, such as the gradient of `sgn`.
Tensor zero_tensor(c10::IntArrayRef sizes, std::optional<at::ScalarType> type,
                   std::optional<at::Layout> layout, std::optional<at::Device> device,
                   std::optional<bool> pin_memory) {
  const Tensor model = at::empty(sizes, type, layout, device, pin_memory, std::nullopt);
  Tensor zeros = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(model.storage()), model.key_set().add(c10::DispatchKey::ZeroTensor),
      model.dtype());
  zeros.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  model.zero_();
  return zeros;
}

// The draws of `normal` do not depend on its tensors, so only the arithmetic waits for them.

Tensor normal_around(const Tensor& mean, double deviation, Generator generator) {
  return at::empty(mean.sizes(), mean.options())
      .normal_(0, deviation, std::move(generator))
      .add_(mean);
}

Tensor scaled_draws(const Tensor& deviation, const Tensor& draws, Generator generator) {
  TORCH_CHECK(!deviation.is_complex(), "wick: normal: the standard deviation cannot be complex");
  draws.normal_(0, 1, std::move(generator));
  at::_assert_async((deviation >= 0).all(), "wick: normal: every standard deviation must be >= 0");
  return draws.mul_(deviation);
}

Tensor normal_scaled(double mean, const Tensor& deviation, Generator generator) {
  const Tensor draws = at::empty(deviation.sizes(), deviation.options());
  return scaled_draws(deviation, draws, std::move(generator))
      .add_(at::full({}, mean, draws.options()));
}

Tensor normal(const Tensor& mean, const Tensor& deviation, Generator generator) {
  const Tensor draws = at::empty(at::infer_size(mean.sizes(), deviation.sizes()), mean.options());
  return scaled_draws(deviation, draws, std::move(generator)).add_(mean);
}

/// PyTorch's form asks on the host whether there are zeros. Only the first zero of a run has a
/// gradient, which is found with a one in its place.
Tensor cumprod_backward(const Tensor& grad, const Tensor& input, int64_t dim,
                        const Tensor& output) {
  if (current_options().numerics == Numerics::Exact || c10::GradMode::is_enabled() ||
      input.numel() <= 1 || input.size(dim) == 1 || input.is_complex() ||
      at::areAnyTensorSubclassLike({grad, input, output})) {
    return at::native::cumprod_backward(grad, input, dim, output);
  }
  const auto sum_from_here = [&](const Tensor& x) { return x.flip(dim).cumsum(dim).flip(dim); };
  const Tensor zeros_so_far = (input == 0).cumsum(dim);
  const Tensor is_first_zero = (input == 0) & (zeros_so_far == 1);
  const Tensor at_zero = sum_from_here(input.masked_fill(is_first_zero, 1).cumprod(dim) * grad);
  return (sum_from_here(output * grad) / input)
      .masked_fill_(zeros_so_far > 0, 0)
      .add_(at::where(is_first_zero, at_zero, 0));
}

/// The gradient of `prod` asks the host too, so a product that needs one is the end of a `cumprod`.
void product(const c10::OperatorHandle& handle, Stack* stack) {
  const Arguments arguments = torch::jit::last(*stack, handle.schema().arguments().size());
  const Tensor& self = arguments[0].toTensor();
  // For other layouts the gradient would not have eager's strides. In float16 a partial product
  // soon overflows, and would turn the gradient into NaN.
  if (current_options().numerics == Numerics::Exact || !c10::GradMode::is_enabled() ||
      self.strides() != c10::IntArrayRef(c10::contiguous_strides(self.sizes())) ||
      !self.requires_grad() || self.numel() <= 1 || self.is_complex() ||
      self.scalar_type() == at::kHalf || !arguments.back().isNone()) {
    return handle.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  }
  const bool has_dim = arguments[1].isInt();
  const int64_t dim = has_dim ? arguments[1].toInt() : 0;
  Tensor last = (has_dim ? self : self.flatten()).cumprod(dim).select(dim, -1);
  if (has_dim && arguments[2].toBool()) last = last.unsqueeze(dim);
  torch::jit::drop(*stack, arguments.size());
  stack->emplace_back(last.clone(at::MemoryFormat::Contiguous));
}

/// Outside training it draws nothing.
void rrelu(const c10::OperatorHandle& handle, Stack* stack) {
  const Arguments arguments = torch::jit::last(*stack, 6);
  const Tensor& self = arguments[0].toTensor();
  if (arguments[4].toBool() || self.sizes() != arguments[1].toTensor().sizes())
    return run_at_once(handle, stack);
  Tensor result = at::empty(self.sizes(), self.options());
  at::leaky_relu_out(result, self,
                     (arguments[2].toScalar().toDouble() + arguments[3].toScalar().toDouble()) / 2);
  torch::jit::drop(*stack, 6);
  stack->emplace_back(std::move(result));
}

/// A pad that only crops is a clone of a view, and has a clone's strides.
void constant_pad(const c10::OperatorHandle&, Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::constant_pad_nd");
  const Arguments arguments = torch::jit::last(*stack, 3);
  const std::vector<int64_t> amounts = arguments[1].toIntVector();
  if (is_recording_for_any_size() ||
      std::ranges::any_of(amounts, [](int64_t amount) { return amount > 0; })) {
    return record_or_run(op, *stack);
  }
  Tensor cropped = at::native::constant_pad_nd(arguments[0].toTensor(), amounts, 0);
  torch::jit::drop(*stack, 3);
  stack->emplace_back(std::move(cropped));
}

/// The lowering takes the length from an output that is already sized.
void linspace(const c10::OperatorHandle& handle, Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::linspace.out");
  const int64_t steps = stack->end()[-2].toInt();
  const Tensor& out = stack->back().toTensor();
  if (steps > 0 && out.numel() != steps) out.resize_({steps});
  steps > 0 && out.dim() == 1 ? record_or_run(op, *stack) : run_at_once(handle, stack);
}

/// The result's strides follow those of `self` as it broadcasts.
void addr(const c10::OperatorHandle&, Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::addr");
  const auto arguments = stack->end() - 5;
  const Tensor self = arguments[0].toTensor();
  const std::array shape = {arguments[1].toTensor().numel(), arguments[2].toTensor().numel()};
  if (!self.is_cpu() && at::is_expandable_to(self.sizes(), shape))
    arguments[0] = self.expand(shape);
  record_or_run(op, *stack);
}

/// No rule of PyTorch's promotes its integers, as one does for the other elementary functions.
void logit(const c10::OperatorHandle&, Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::logit");
  c10::IValue& self = stack->end()[-2];
  if (c10::isIntegralType(self.toTensor().scalar_type(), true)) {
    self = self.toTensor().to(c10::get_default_dtype_as_scalartype());
  }
  record_or_run(op, *stack);
}

}  // namespace

void register_compositions(torch::Library& aten, torch::Library& above_autograd) {
  using torch::CppFunction;
  aten.impl("roll", TORCH_FN(at::native::roll));
  aten.impl("_stack", TORCH_FN(at::native::_stack));
  aten.impl("_stack.out", TORCH_FN(stack_into));
  aten.impl("eye.out", TORCH_FN(square_eye));
  aten.impl("eye.m_out", TORCH_FN(eye));
  aten.impl("_efficientzerotensor", TORCH_FN(zero_tensor));
  aten.impl("normal.Tensor_float", TORCH_FN(normal_around));
  aten.impl("normal.float_Tensor", TORCH_FN(normal_scaled));
  aten.impl("normal.Tensor_Tensor", TORCH_FN(normal));
  aten.impl("cumprod_backward", TORCH_FN(cumprod_backward));
  above_autograd.impl("cumprod_backward", TORCH_FN(cumprod_backward));
  above_autograd.impl("prod", CppFunction::makeFromBoxedFunction<product>());
  above_autograd.impl("prod.dim_int", CppFunction::makeFromBoxedFunction<product>());
  aten.impl("rrelu_with_noise", CppFunction::makeFromBoxedFunction<rrelu>());
  aten.impl("constant_pad_nd", CppFunction::makeFromBoxedFunction<constant_pad>());
  aten.impl("linspace.out", CppFunction::makeFromBoxedFunction<linspace>());
  aten.impl("logit", CppFunction::makeFromBoxedFunction<logit>());
  aten.impl("addr", CppFunction::makeFromBoxedFunction<addr>());
}

}  // namespace wick::bridge
