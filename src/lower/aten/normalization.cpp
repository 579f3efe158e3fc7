#include "aten/normalization.h"

#include <cmath>

#include "lower/aten/resampling.h"

namespace wick {
namespace {

// The vectors of eager's layer and group norms, with or without AVX-512.
constexpr int64_t kEagerVectorBytes = 32;

struct Moments {
  Value mean;
  Value variance;
};

/// Two passes, since one would cancel where the mean is large.
Moments moments_of(Value x, const Axes& axes) {
  const Value average = centre_of(x, axes);
  return {average, mean((x - average) * (x - average), axes)};
}

/// One pass, for what does not stay in cache between two. Deviations from one of the samples cancel
/// by at most their number, which doubles can spare. Those of equal samples are exactly zero.
Moments moments_in_one_pass(Value x, const Axes& axes) {
  if (x.dtype() == DType::F64) return moments_of(x, axes);
  Value sample = x;
  for (const int64_t axis : axes) sample = slice(sample, axis, 0, 1);
  // An infinity would make the mean NaN.
  const Value origin = cast(where(abs(sample) < INFINITY, sample, 0), DType::F64);
  const Value deviation = cast(x, DType::F64) - origin;
  const Value drift = mean(deviation, axes);
  return {cast(origin + drift, x.dtype()),
          cast(maximum(mean(deviation * deviation, axes) - drift * drift, 0), x.dtype())};
}

Value inverse_deviation(Value variance, double eps) { return 1 / sqrt(variance + eps); }

/// Rounded once, as by eager's batch and group norms. They give x * scale + (bias - mean * scale),
/// which leaves a constant row with nothing but the rounding of that product.
Value precise_inverse_deviation(Value variance, double eps) {
  return cast(inverse_deviation(cast(variance, DType::F64), eps), variance.dtype());
}

Value has_finite_squares(const Moments& moments) {
  return mul_add(moments.mean, moments.mean, moments.variance) < INFINITY;
}

/// Where a row's squares overflow, eager merges its lanes into NaN. Only in a row that has both
/// whole vectors and a remainder does the variance stay a number.
Value has_variance(const Moments& moments, Extent length, DType common) {
  const int64_t lanes = kEagerVectorBytes / size_of(common);
  const Value terms = scalar(moments.mean.graph(), length);
  return ((terms > lanes) & unequal(terms & (lanes - 1), 0)) | has_finite_squares(moments);
}

/// A weight, bias or statistic, reshaped to broadcast. If absent, it is the number `otherwise`.
Value parameter(OptionalValue given, const Shape& shape, Value model, double otherwise) {
  if (!given) return number_like(model, otherwise);
  require(given->numel() == numel(shape));
  return reshape(*given, shape);
}

/// The gradient through the normalisation itself, whose result was `normal`.
Value through_moments(Value grad, Value normal, Value rstd, const Axes& axes) {
  return (grad - mean(grad, axes) - normal * mean(grad * normal, axes)) * rstd;
}

Results wanted_of(Results gradients, const std::vector<bool>& wanted) {
  for (int i = 0; i < count(gradients); ++i) {
    if (!wanted[i]) gradients[i] = absent();
  }
  return gradients;
}

/// How a batch norm sees its input: one statistic for each channel.
struct Channels {
  explicit Channels(Value x) : shape(x.rank(), 1) {
    require(x.rank() >= 2 && x.numel() > 0);
    shape[1] = x.size(1);
    others = joined({0}, part(all_axes(x.rank()), 2));
  }

  Shape shape;
  Axes others;
};

Axes normalized_axes(Value x, const Shape& shape, OptionalValue weight, OptionalValue bias) {
  require(!shape.empty() && count(shape) <= x.rank() && part(x.shape(), -count(shape)) == shape &&
          x.numel() > 0);
  require((!weight || weight->shape() == shape) && (!bias || bias->shape() == shape));
  return part(all_axes(x.rank()), -count(shape));
}

/// How a group norm sees its input: [batch, group, channel in the group, position].
struct Groups {
  Groups(Value x, Extent batch, Extent channels, Extent positions, int64_t groups) {
    require(groups > 0 && channels % groups == 0 && x.numel() > 0 &&
            x.numel() == batch * channels * positions);
    shape = {batch, groups, channels / groups, positions};
    per_channel = {1, groups, channels / groups, 1};
    per_group = {batch, groups, 1, 1};
  }

  // Passes over the input see only channels, which fill the lanes where they are innermost. The
  // few of one group would not.
  Value mean_of(Value channel_sums) const {
    return sum(channel_sums, {2}) / extent_like(channel_sums, shape[2] * shape[3]);
  }
  Value by_channel(Value x) const { return copy(broadcast(x, {shape[0], shape[1], shape[2], 1})); }
  Moments moments_by_channel(Value x) const {
    const Value average = centre_of(x, {3}, {2});
    const Value centred = x - by_channel(average);
    return {average, mean_of(sum(centred * centred, {3}))};
  }

  Shape shape, per_channel, per_group;
};

/// Adds the buffer that only a GPU's library fills, after the three results of a batch norm.
Results with_reserve(Results results) {
  results.insert(results.begin() + 3, zeros(results[0].graph(), {0}, DType::U8));
  return results;
}

/// The axes that a weight norm measures: all but the first, or all but the last.
Axes measured_axes(Value direction, Value gain, int64_t dim) {
  require(direction.rank() > 0 && direction.numel() > 0 &&
          (dim == 0 || dim == direction.rank() - 1) && gain.numel() == direction.size(dim));
  const Axes axes = all_axes(direction.rank());
  return dim == 0 ? part(axes, 1) : part(axes, 0, -1);
}

}  // namespace

Value aten::softmax(Value x, int64_t dim, bool half_to_float) {
  require(!half_to_float);
  const Value powers = exp(x - reduce(Arith::Max, x, {dim}));
  return powers * (1 / sum(powers, {dim}));
}

Value aten::softmax_backward_data(Value grad, Value y, int64_t dim) {
  require(grad.shape() == y.shape());
  return y * (grad - sum(grad * y, {dim}));
}

Value aten::log_softmax(Value x, int64_t dim, bool half_to_float) {
  require(!half_to_float);
  const Value largest = reduce(Arith::Max, x, {dim});
  return x - largest - log(sum(exp(x - largest), {dim}));
}

Value aten::log_softmax_backward_data(Value grad, Value y, int64_t dim) {
  require(grad.shape() == y.shape());
  return grad - exp(y) * sum(grad, {dim});
}

Results aten::native_batch_norm(Value x, OptionalValue weight, OptionalValue bias,
                                OptionalValue running_mean, OptionalValue running_var,
                                bool training, Value momentum, double eps, DType common) {
  const Channels channels(x);
  require(running_mean.has_value() == running_var.has_value() && (training || running_mean));
  require(!running_mean || (running_mean->rank() == 1 && running_var->rank() == 1));
  const Moments running{parameter(running_mean, channels.shape, x, 0),
                        parameter(running_var, channels.shape, x, 1)};
  const auto [mean, variance] = training ? moments_in_one_pass(x, channels.others) : running;
  const Value rstd = (training ? precise_inverse_deviation : inverse_deviation)(variance, eps);
  const Value scale = rstd * parameter(weight, channels.shape, x, 1);
  const Value shift = parameter(bias, channels.shape, x, 0);
  // Eager's 16-bit statistics have exact products, which leave nothing of a constant channel.
  const Value y = training && is_half(common) ? mul_add(x - mean, scale, shift)
                                              : mul_add(x, scale, mul_add(-mean, scale, shift));
  if (!training) {
    const Value nothing = zeros(x.graph(), {0}, x.dtype());
    return {y, nothing, nothing, flatten(mean), flatten(variance)};
  }

  const Value samples = extent_like(x, terms_of(x, channels.others));
  const auto moved = [&](Value old, Value now) {
    return flatten(momentum * now + (1 - momentum) * old);
  };
  return {y, flatten(mean), flatten(rstd), moved(running.mean, mean),
          moved(running.variance, variance * (samples / (samples - 1)))};
}

Results aten::native_batch_norm_backward(Value grad, Value x, OptionalValue weight,
                                         OptionalValue running_mean, OptionalValue running_var,
                                         OptionalValue save_mean, OptionalValue save_invstd,
                                         bool training, double eps,
                                         const std::vector<bool>& wanted) {
  const Channels channels(x);
  require(grad.shape() == x.shape() &&
          (training ? save_mean && save_invstd : running_mean && running_var));
  const Value mean = parameter(training ? save_mean : running_mean, channels.shape, x, 0);
  const Value spread = parameter(training ? save_invstd : running_var, channels.shape, x, 1);
  const Value rstd = training ? spread : inverse_deviation(spread, eps);
  const Value scale = rstd * parameter(weight, channels.shape, x, 1);
  const Value normal = (x - mean) * rstd;
  return wanted_of(
      {training ? through_moments(grad, normal, scale, channels.others) : grad * scale,
       flatten(sum(grad * normal, channels.others)), flatten(sum(grad, channels.others))},
      wanted);
}

Results aten::batch_norm_legit(Value x, OptionalValue weight, OptionalValue bias,
                               Value running_mean, Value running_var, bool training, Value momentum,
                               double eps, DType common) {
  return native_batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps,
                           common);
}

Results aten::batch_norm_without_statistics(Value x, OptionalValue weight, OptionalValue bias,
                                            bool training, Value momentum, double eps,
                                            DType common) {
  return native_batch_norm(x, weight, bias, {}, {}, training, momentum, eps, common);
}

Results aten::batch_norm_without_training(Value x, OptionalValue weight, OptionalValue bias,
                                          Value running_mean, Value running_var, Value momentum,
                                          double eps, DType common) {
  return native_batch_norm(x, weight, bias, running_mean, running_var, false, momentum, eps,
                           common);
}

Results aten::batch_norm_with_update(Value x, OptionalValue weight, OptionalValue bias,
                                     Value running_mean, Value running_var, Value momentum,
                                     double eps, DType common) {
  return with_reserve(
      native_batch_norm(x, weight, bias, running_mean, running_var, true, momentum, eps, common));
}

Results aten::batch_norm_no_update(Value x, OptionalValue weight, OptionalValue bias,
                                   OptionalValue running_mean, OptionalValue running_var,
                                   Value momentum, double eps, DType common) {
  return with_reserve(
      native_batch_norm(x, weight, bias, running_mean, running_var, false, momentum, eps, common));
}

Results aten::batch_norm_backward(Value grad, Value x, Value weight, OptionalValue running_mean,
                                  OptionalValue running_var, OptionalValue save_mean,
                                  OptionalValue save_invstd, bool training, double eps,
                                  const std::vector<bool>& wanted, Value /*reserve*/) {
  return native_batch_norm_backward(grad, x, weight, running_mean, running_var, save_mean,
                                    save_invstd, training, eps, wanted);
}

Results aten::native_layer_norm(Value x, const Shape& shape, OptionalValue weight,
                                OptionalValue bias, double eps, DType common) {
  const Moments moments = moments_of(x, normalized_axes(x, shape, weight, bias));
  const Value mean = moments.mean;
  const Value rstd = where(has_variance(moments, numel(shape), common),
                           inverse_deviation(moments.variance, eps), NAN);
  // Eager's two kernels leave a constant row with different roundings.
  const Value normal = is_half(common) ? mul_add(x, rstd, -(mean * rstd)) : (x - mean) * rstd;
  const Value scaled = normal * parameter(weight, shape, x, 1);
  return {bias ? scaled + *bias : scaled, mean, rstd};
}

Results aten::native_layer_norm_backward(Value grad, Value x, const Shape& shape, Value mean,
                                         Value rstd, OptionalValue weight, OptionalValue bias,
                                         const std::vector<bool>& wanted) {
  const Axes axes = normalized_axes(x, shape, weight, bias);
  require(grad.shape() == x.shape() && (weight || !wanted[1]) && (bias || !wanted[2]));
  const Shape per_row = joined(part(x.shape(), 0, axes[0]), Shape(axes.size(), 1));
  rstd = parameter(rstd, per_row, x, 1);
  const Value normal = (x - parameter(mean, per_row, x, 0)) * rstd;
  return wanted_of({through_moments(grad * parameter(weight, shape, x, 1), normal, rstd, axes),
                    sum_to(grad * normal, shape), sum_to(grad, shape)},
                   wanted);
}

Results aten::native_group_norm(Value x, OptionalValue weight, OptionalValue bias, Extent batch,
                                Extent channels, Extent positions, int64_t group, double eps,
                                const View& layout, DType common) {
  require((!weight || weight->rank() == 1) && (!bias || bias->rank() == 1));
  const Groups groups(x, batch, channels, positions, group);
  const Value grouped = reshape(x, groups.shape);
  const bool by_channel = x.rank() > 2 && has_channels_inner(x, x.rank() - 2);
  const Moments moments =
      by_channel ? groups.moments_by_channel(grouped) : moments_of(grouped, {2, 3});
  const Value mean = moments.mean;
  // Of a channels-last input eager subtracts the squared mean, and so infinity from infinity.
  const bool is_channels_last = x.rank() > 3 && layout.strides[1] < layout.strides.back();
  const Value is_number = is_channels_last
                              ? has_finite_squares(moments)
                              : has_variance(moments, terms_of(grouped, {2, 3}), common);
  const Value rstd = where(is_number, precise_inverse_deviation(moments.variance, eps), NAN);
  Value scale = rstd * parameter(weight, groups.per_channel, x, 1);
  if (by_channel) scale = groups.by_channel(scale);
  const Value shift = parameter(bias, groups.per_channel, x, 0);
  const Value y = weight || bias
                      ? mul_add(grouped, scale, mul_add(-mean, scale, shift))
                      : (grouped - (by_channel ? groups.by_channel(mean) : mean)) * scale;
  return {reshape(y, x.shape()), reshape(mean, {batch, group}), reshape(rstd, {batch, group})};
}

Results aten::native_group_norm_backward(Value grad, Value x, Value mean, Value rstd,
                                         OptionalValue weight, Extent batch, Extent channels,
                                         Extent positions, int64_t group,
                                         const std::vector<bool>& wanted) {
  const Groups groups(x, batch, channels, positions, group);
  require(grad.shape() == x.shape());
  grad = reshape(grad, groups.shape);
  rstd = parameter(rstd, groups.per_group, x, 1);
  const Value centred =
      reshape(x, groups.shape) - groups.by_channel(parameter(mean, groups.per_group, x, 0));
  const Value gain = parameter(weight, groups.per_channel, x, 1);
  const Value bias_grad = sum(grad, {3});
  const Value weight_grad = sum(grad * centred, {3}) * rstd;
  const Value x_grad =
      grad * groups.by_channel(gain * rstd) -
      centred * groups.by_channel(groups.mean_of(weight_grad * gain) * rstd * rstd) -
      groups.by_channel(groups.mean_of(bias_grad * gain) * rstd);
  return wanted_of(
      {reshape(x_grad, x.shape()), flatten(sum(weight_grad, {0})), flatten(sum(bias_grad, {0}))},
      wanted);
}

Results aten::weight_norm_interface(Value direction, Value gain, int64_t dim) {
  const Value norm = sqrt(sum(direction * direction, measured_axes(direction, gain, dim)));
  return {direction * (reshape(gain, norm.shape()) / norm), reshape(norm, gain.shape())};
}

Results aten::weight_norm_interface_backward(Value grad, Value direction, Value gain, Value norm,
                                             int64_t dim) {
  require(grad.shape() == direction.shape() && norm.numel() == gain.numel() &&
          norm.dtype() == grad.dtype());
  const Value overlap = sum(grad * direction, measured_axes(direction, gain, dim));
  norm = reshape(norm, overlap.shape());
  return {reshape(gain, norm.shape()) / norm * (grad - direction * (overlap / (norm * norm))),
          reshape(overlap / norm, gain.shape())};
}

}  // namespace wick
