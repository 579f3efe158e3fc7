// The operators that PT2E puts around each layer. PyTorch's own kernels for them are Python, and
// would take longer than the layers do.

#include <ATen/ops/add.h>
#include <ATen/ops/clamp.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/round.h>
#include <ATen/ops/sub.h>
#include <torch/library.h>

#include "torch/api/registration.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using Arguments = c10::ArrayRef<c10::IValue>;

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
  const Tensor steps = at::add(at::round(at::mul(x, 1 / scale)), arguments[2].toInt());
  return at::clamp(steps, arguments[3].toInt(), arguments[4].toInt())
      .to(arguments[5].toScalarType());
}

Tensor dequantize_per_tensor(Arguments arguments) {
  if (!widens_bytes(arguments)) return {};
  return at::mul(at::sub(arguments[0].toTensor().to(at::kFloat), arguments[2].toInt()),
                 arguments[1].toDouble());
}

Tensor dequantize_per_channel(Arguments arguments) {
  const Tensor& x = arguments[0].toTensor();
  const Tensor& scales = arguments[1].toTensor();
  if (!widens_bytes(arguments) || arguments[3].toInt() != 0 || x.dim() == 0 || scales.dim() != 1)
    return {};
  c10::DimVector column(x.dim(), 1);
  column[0] = scales.size(0);
  const Tensor steps = arguments[2].isNone() ? x : at::sub(x, arguments[2].toTensor().view(column));
  return at::mul(steps, scales.view(column)).to(at::kFloat);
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

}  // namespace

void register_quantized_operators(torch::Library& decomposed) {
  using torch::CppFunction;
  decomposed.impl("quantize_per_tensor",
                  CppFunction::makeFromBoxedFunction<serve<quantize_per_tensor>>());
  decomposed.impl("dequantize_per_tensor",
                  CppFunction::makeFromBoxedFunction<serve<dequantize_per_tensor>>());
  decomposed.impl("dequantize_per_channel",
                  CppFunction::makeFromBoxedFunction<serve<dequantize_per_channel>>());
}

}  // namespace wick::bridge
