// Composite operators that take another path on a device than on CPU, held to CPU's.

#include <ATen/TensorOperators.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/tensor_split_native.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include "torch/api/registration.h"
#include "torch/operators/older_releases.h"
#include "torch/operators/raw_readers.h"
#include "torch/record/fallback.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IntArrayRef;

/// Devices get `native_dropout`, which rounds differently.
Tensor dropout(const Tensor& input, double p, bool train) {
  TORCH_CHECK(p >= 0 && p <= 1, "dropout probability has to be between 0 and 1, but got ", p);
  if (p == 0 || !train || input.numel() == 0) return input;
  if (p == 1) return input * at::zeros({}, input.options());
  const auto real = c10::toRealValueType(input.scalar_type());
  return input * at::empty_like(input, real).bernoulli_(1 - p).div_(1 - p);
}

/// The last four arguments choose among a GPU's libraries.
Tensor convolution_with_flags(const Tensor& input, const Tensor& weight,
                              const std::optional<Tensor>& bias, IntArrayRef stride,
                              IntArrayRef padding, IntArrayRef dilation, bool transposed,
                              IntArrayRef output_padding, int64_t groups, bool, bool, bool, bool) {
  return at::convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding,
                         groups);
}

Tensor rsub(const Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  return other.sub(self, alpha);
}

std::vector<Tensor> split_at(const Tensor& self, const Tensor& places, int64_t dim) {
  return at::native::tensor_split(self, places.cpu(), dim);
}

}  // namespace

void register_overrides(torch::Library& aten, torch::Library& above_autograd) {
  aten.impl("dropout", TORCH_FN(dropout));
  above_autograd.impl("dropout", TORCH_FN(dropout));
  aten.impl("tensor_split.tensor_indices_or_sections", TORCH_FN(split_at));
  above_autograd.impl("tensor_split.tensor_indices_or_sections", TORCH_FN(split_at));
  // These pick a kernel by the device's type, without the dispatcher.
  for (const char* name : {"mode.values", "conj_physical_"}) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<run_at_once>());
  }
  aten.impl("rsub.Tensor", TORCH_FN(rsub));
  aten.impl("_convolution", TORCH_FN(convolution_with_flags));
  aten.impl("_fused_sdp_choice", TORCH_FN(at::native::_fused_sdp_choice_cpp));
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(
      at::native::_fused_sdp_choice_cpp);
  register_raw_readers(aten, above_autograd);
  register_for_older_releases(above_autograd);
}

}  // namespace wick::bridge
