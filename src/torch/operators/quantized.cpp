// The operators that PT2E puts around each layer, and torchao's linear layers, each recorded in one
// step. Their own kernels are Python, and would take longer than the layers do.

#include <ATen/Version.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

#include "lower/aten/shortcuts.h"
#include "torch/api/registration.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/unboxed.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Layout = TableEntry::Layout;
using shortcuts::Activations;

// For a trace that runs on PyTorch's kernels.

Tensor quantize_on_host(const Tensor& x, const at::Scalar& factor, const at::Scalar& zero,
                        int64_t lowest, int64_t highest, bool is_signed) {
  return x.mul(factor)
      .round_()
      .add_(zero)
      .clamp_(lowest, highest)
      .to(is_signed ? at::kChar : at::kByte);
}

Tensor dequantize_on_host(const Tensor& x, const at::Scalar& scale, const at::Scalar& zero) {
  return x.to(at::kFloat).sub_(zero).mul_(scale);
}

Tensor dequantize_channels_on_host(const Tensor& x, const Tensor& scales,
                                   const OptionalTensor& zeros) {
  c10::DimVector column(x.dim(), 1);
  column[0] = scales.size(0);
  Tensor steps = x.to(scales.scalar_type());
  if (zeros) steps.sub_(zeros->view(column));
  return steps.mul_(scales.view(column)).to(at::kFloat);
}

Tensor through_bytes(const Tensor& x, Activations activations) {
  const double smallest = shortcuts::smallest_scale(activations, *held_dtype_of(x.scalar_type()));
  if (activations == Activations::Symmetric) {
    const Tensor scale = x.abs().amax(-1, true).div_(127.5).clamp_min_(smallest).to(at::kFloat);
    return x.mul(scale.reciprocal()).round_().clamp_(-128, 127).mul_(scale);
  }
  const Tensor lowest = x.amin(-1, true).clamp_max_(0);
  const Tensor scale = x.amax(-1, true).clamp_min_(0).sub_(lowest).div_(255).clamp_min_(smallest);
  const Tensor zero = lowest.div(scale).round_().neg_().sub_(128).clamp_(-128, 127);
  const Tensor bytes = x.mul(scale.reciprocal()).round_().add_(zero).clamp_(-128, 127);
  return bytes.to(at::kFloat).sub_(zero).mul_(scale);
}

Tensor quantized_linear_on_host(const Tensor& x, const Tensor& integers, const Tensor& scales,
                                const OptionalTensor& zeros, const OptionalTensor& bias,
                                int64_t scheme) {
  Tensor weight = integers.to(at::kFloat).unflatten(1, {scales.size(1), -1});
  if (zeros) weight.sub_(zeros->unsqueeze(2));
  weight = weight.mul_(scales.unsqueeze(2)).flatten(1);
  const auto activations = static_cast<Activations>(scheme);
  const Tensor rows =
      activations == Activations::Floats ? x.to(at::kFloat) : through_bytes(x, activations);
  return at::linear(rows, weight, bias ? bias->to(at::kFloat) : bias)
      .to(x.scalar_type())
      .contiguous();
}

/// None where torchao's own code must run.
OptionalTensor try_quantized_linear(const Tensor& x, const Tensor& integers, const Tensor& scales,
                                    const OptionalTensor& zeros, const OptionalTensor& bias,
                                    int64_t scheme) {
  if (!may_take_shortcuts() || !is_inert(x, x) || x.scalar_type() == at::kDouble || x.dim() < 1 ||
      !is_plain_device_tensor(integers) || integers.scalar_type() != at::kChar ||
      integers.dim() != 2 || integers.size(1) != x.size(-1) || !is_inert(scales, scales) ||
      scales.dim() != 2 || scales.size(0) != integers.size(0) || x.size(-1) % scales.size(1) != 0 ||
      (zeros && (!is_plain_device_tensor(*zeros) || zeros->sizes() != scales.sizes())) ||
      (bias && (!is_inert(*bias, x) || bias->sizes() != integers.sizes().slice(0, 1))) ||
      scheme < 0 || scheme > static_cast<int64_t>(Activations::Asymmetric))
    return std::nullopt;
  static const DeviceOperator& op =
      shortcut("wick::quantized_linear", shortcuts::quantized_linear, Layout::Contiguous);
  return record_unboxed(op, x, integers, scales, zeros, bias, scheme);
}

/// Of the lowest value, the highest, and the dtype.
bool is_range_of_bytes(Arguments range) {
  const at::ScalarType type = range[2].toScalarType();
  const int64_t lowest = type == at::kByte ? 0 : -128;
  return (type == at::kByte || type == at::kChar) && range[0].toInt() >= lowest &&
         range[1].toInt() < lowest + 256;
}

/// The last two arguments are the dtypes of the integers and of the result.
bool widens_bytes(Arguments arguments) {
  const at::ScalarType type = arguments[0].toTensor().scalar_type();
  return is_range_of_bytes(arguments.slice(arguments.size() - 4)) &&
         type == arguments.end()[-2].toScalarType() &&
         arguments.back().toOptional<at::ScalarType>().value_or(at::kFloat) == at::kFloat;
}

// Each gives no tensor for a call that it leaves to PyTorch's kernel.

Tensor quantize_per_tensor(Arguments arguments) {
  const Tensor& x = arguments[0].toTensor();
  const double scale = arguments[1].toDouble();
  if (x.scalar_type() != at::kFloat || scale == 0 || !is_range_of_bytes(arguments.slice(3)))
    return {};
  static const DeviceOperator& op =
      shortcut("wick::quantize", shortcuts::quantize, Layout::Pointwise, true);
  return record_unboxed(op, x, 1 / scale, arguments[2], arguments[3], arguments[4],
                        arguments[5].toScalarType() == at::kChar);
}

Tensor dequantize_per_tensor(Arguments arguments) {
  if (!widens_bytes(arguments)) return {};
  static const DeviceOperator& op =
      shortcut("wick::dequantize", shortcuts::dequantize, Layout::Pointwise, true);
  return record_or_run(op, arguments.slice(0, 3));
}

Tensor dequantize_per_channel(Arguments arguments) {
  const Tensor& x = arguments[0].toTensor();
  const Tensor& scales = arguments[1].toTensor();
  const auto is_per_channel = [&](const Tensor& tensor) {
    return is_plain_device_tensor(tensor) && tensor.sizes() == x.sizes().slice(0, 1);
  };
  if (!widens_bytes(arguments) || arguments[3].toInt() != 0 || x.dim() == 0 ||
      !is_per_channel(scales) || !scales.is_floating_point() || scales.itemsize() < 4 ||
      (!arguments[2].isNone() && (!is_per_channel(arguments[2].toTensor()) ||
                                  arguments[2].toTensor().scalar_type() != at::kLong)))
    return {};
  static const DeviceOperator& op = shortcut(
      "wick::dequantize_channels", shortcuts::dequantize_channels, Layout::Pointwise, true);
  return record_or_run(op, arguments.slice(0, 3));
}

template <Tensor (*kernel)(Arguments)>
void serve(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t arguments = op.schema().arguments().size();
  Tensor result = kernel(torch::jit::last(*stack, arguments));
  if (!result.defined())
    return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
  torch::jit::drop(*stack, arguments);
  stack->emplace_back(std::move(result));
}

/// PyTorch's layout depends on the instruction set that its kernels use.
template <int block>
void packed_int4_product(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  // Never destroyed: traces refer to it.
  static const auto* op = new DeviceOperator({.name = "aten::_weight_int4pack_mm_for_cpu",
                                              .lowering = shortcuts::packed_int4_product<block>,
                                              .geometry = TableEntry::Geometry::Lowering,
                                              .dtypes = TableEntry::DTypes::Float,
                                              .common = TableEntry::Common::Same,
                                              .deciding = {0b1001}},
                                             nullptr);
  record_or_run(*op, *stack);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("quantize", quantize_on_host);
  api.def("dequantize", dequantize_on_host);
  api.def("dequantize_channels", dequantize_channels_on_host);
  api.def("quantized_linear", quantized_linear_on_host);
  api.def("try_quantized_linear", try_quantized_linear);
  api.impl("try_quantized_linear",
           torch::dispatch(c10::DispatchKey::Python, torch::CppFunction::makeFallthrough()));
}

void register_quantized_operators(torch::Library& aten, torch::Library& decomposed) {
  using torch::CppFunction;
  if (const std::string isa = at::get_cpu_capability(); isa == "AVX512" || isa == "AVX2") {
    aten.impl("_weight_int4pack_mm_for_cpu",
              isa == "AVX512" ? CppFunction::makeFromBoxedFunction<packed_int4_product<64>>()
                              : CppFunction::makeFromBoxedFunction<packed_int4_product<32>>());
  }
  decomposed.impl("quantize_per_tensor",
                  CppFunction::makeFromBoxedFunction<serve<quantize_per_tensor>>());
  decomposed.impl("dequantize_per_tensor",
                  CppFunction::makeFromBoxedFunction<serve<dequantize_per_tensor>>());
  decomposed.impl("dequantize_per_channel",
                  CppFunction::makeFromBoxedFunction<serve<dequantize_per_channel>>());
}

}  // namespace wick::bridge
