// The steps of `SyncBatchNorm`, between which the ranks share their sums. CPU has no kernels for
// them.

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/var_mean.h>
#include <torch/library.h>

#include "ir/view.h"
#include "torch/api/registration.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using Optional = std::optional<Tensor>;

bool is_given(const Optional& x) { return x && x->defined(); }
Tensor widened(const Tensor& x) { return x.to(at::toOpMathType(x.scalar_type())); }

Axes axes_beside_channels(const Tensor& x) {
  TORCH_CHECK(x.dim() >= 2, "wick: a batch norm needs a batch and channels, but got shape ",
              x.sizes());
  return joined({0}, part(all_axes(static_cast<int>(x.dim())), 2));
}

Tensor by_channel(const Tensor& values, const Tensor& x) {
  return values.view(joined({x.size(1)}, Words(axes_beside_channels(x).size() - 1, 1)));
}

Tensor scale_of(const Tensor& rstd, const Optional& weight) {
  return is_given(weight) ? rstd * *weight : rstd;
}

std::tuple<Tensor, Tensor> own_statistics(const Tensor& x, double eps) {
  const auto [variance, mean] = at::var_mean(widened(x), axes_beside_channels(x), false);
  return {mean, (variance + eps).rsqrt()};
}

/// From a row for each rank.
std::tuple<Tensor, Tensor> joint_statistics(const Tensor& /*x*/, const Tensor& means,
                                            const Tensor& rstds, const Optional& running_mean,
                                            const Optional& running_variance, double momentum,
                                            double eps, const Tensor& counts) {
  const Tensor total = widened(counts).sum();
  const Tensor shares = widened(counts).view({-1, 1}) / total;
  const Tensor mean = (means * shares).sum(0);
  const Tensor variance = ((rstds.pow(-2) - eps + (means - mean).square()) * shares).sum(0);
  const auto move = [&](const Optional& running, const Tensor& now) {
    if (is_given(running)) running->copy_(widened(*running).lerp(now, momentum));
  };
  move(running_mean, mean);
  move(running_variance, variance * (total / (total - 1)));
  return {mean, (variance + eps).rsqrt()};
}

Tensor normalize(const Tensor& x, const Optional& weight, const Optional& bias, const Tensor& mean,
                 const Tensor& rstd, double /*eps*/) {
  const Tensor y = (x - by_channel(mean, x)) * by_channel(scale_of(rstd, weight), x);
  return (is_given(bias) ? y + by_channel(*bias, x) : y).to(x.scalar_type());
}

std::tuple<Tensor, Tensor, Tensor, Tensor> gradient_sums(const Tensor& grad, const Tensor& x,
                                                         const Tensor& mean, const Tensor& rstd,
                                                         const Optional& weight, bool for_input,
                                                         bool for_weight, bool for_bias) {
  const Axes axes = axes_beside_channels(x);
  const Tensor plain = widened(grad).sum(axes);
  const Tensor centred = (grad * (x - by_channel(mean, x))).sum(axes);
  const at::ScalarType type = (is_given(weight) ? *weight : mean).scalar_type();
  return {for_input ? plain : Tensor(), for_input ? centred : Tensor(),
          for_weight ? (centred * rstd).to(type) : Tensor(),
          for_bias ? plain.to(type, false, true) : Tensor()};
}

Tensor input_gradient(const Tensor& grad, const Tensor& x, const Tensor& mean, const Tensor& rstd,
                      const Optional& weight, const Tensor& plain, const Tensor& centred,
                      const Tensor& counts) {
  const Tensor total = counts.sum();
  const Tensor slope = by_channel(centred / total * rstd.square(), x);
  const Tensor through = grad - by_channel(plain / total, x) - (x - by_channel(mean, x)) * slope;
  return (through * by_channel(scale_of(rstd, weight), x)).to(x.scalar_type());
}

}  // namespace

void register_batch_statistics(torch::Library& aten) {
  aten.impl("batch_norm_stats", TORCH_FN(own_statistics));
  aten.impl("batch_norm_gather_stats_with_counts", TORCH_FN(joint_statistics));
  aten.impl("batch_norm_elemt", TORCH_FN(normalize));
  aten.impl("batch_norm_backward_reduce", TORCH_FN(gradient_sums));
  aten.impl("batch_norm_backward_elemt", TORCH_FN(input_gradient));
}

}  // namespace wick::bridge
