#include "torch/operators/redispatching.h"

#include <ATen/core/Reduction.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cross_entropy_loss_native.h>
#include <ATen/ops/native_dropout_native.h>
#include <torch/library.h>

#include "device/options.h"
#include "torch/record/record.h"

namespace wick::bridge {
namespace {

using at::Tensor;

/// For the weighted mean of smoothed losses PyTorch calls `masked_select`, which cuts the trace.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const std::optional<Tensor>& weight,
                     int64_t reduction, c10::SymInt ignore_index, double smoothing) {
  const auto loss = [&](int64_t how) {
    return at::native::cross_entropy_loss_symint(input, target, weight, how, ignore_index,
                                                 smoothing);
  };
  const bool selects = smoothing > 0 && reduction == at::Reduction::Mean && weight &&
                       weight->defined() && target.dim() < input.dim();
  if (!selects || current_options().numerics == Numerics::Exact) return loss(reduction);
  const Tensor total = loss(at::Reduction::Sum);
  const Tensor classes = target.flatten();
  const Tensor is_ignored = classes.eq(ignore_index);
  return total.div(
      weight->gather(0, classes.masked_fill(is_ignored, 0)).masked_fill(is_ignored, 0).sum());
}

/// Libraries give integers to every device but CPU, whose kernel refuses them.
Tensor histc(const Tensor& self, int64_t bins, const at::Scalar& low, const at::Scalar& high) {
  static const DeviceOperator& op = device_operator("aten::histc");
  const bool is_integer = c10::isIntegralType(self.scalar_type(), false);
  torch::jit::Stack stack = {is_integer ? self.to(at::kDouble) : self, bins, low, high};
  record_or_run(op, stack);
  return stack[0].toTensor().to(self.scalar_type());
}

}  // namespace

void register_redispatching_kernels(torch::Library& aten, torch::Library& above_autograd) {
  aten.impl("native_dropout", TORCH_FN(at::native::native_dropout_cpu));
  aten.impl("histc", TORCH_FN(histc));
  aten.impl("cross_entropy_loss", TORCH_FN(cross_entropy));
  above_autograd.impl("cross_entropy_loss", TORCH_FN(cross_entropy));
}

}  // namespace wick::bridge
