#include "aten/losses.h"

namespace wick {
namespace {

/// The values of a `reduction` argument.
enum Reduction : uint8_t { kNone, kMean, kSum };

/// The targets of a negative log-likelihood, shaped to broadcast against its input.
struct Targets {
  Targets(Value x, Value target, OptionalValue class_weights, Extent ignore_index)
      : axis(x.rank() > 1) {
    require(target.dtype() == DType::I64 || target.dtype() == DType::U8);
    Shape shape = x.shape();
    shape[axis] = 1;
    require(target.numel() == numel(shape));
    index = reshape(cast(target, DType::I64), shape);
    counts = unequal(index, extent_like(index, ignore_index));
    check(~counts | ((index >= 0) & (index < extent_like(index, x.size(axis)))));
    weight = number_like(x, 1);
    if (class_weights) {
      weight = take_along(broadcast(along(*class_weights, axis, x.rank()), x.shape()), axis, index,
                          shape);
    }
  }

  int64_t axis;
  Value index;
  Value counts;
  Value weight;
};

Value total(Value terms) { return reshape(sum(terms, all_axes(terms.rank())), {}); }

Value reduced(Value losses, int64_t reduction) {
  require(reduction >= kNone && reduction <= kSum);
  if (reduction == kNone) return losses;
  return reduction == kSum ? total(losses) : total(losses) / extent_like(losses, losses.numel());
}

/// The gradient of each element's loss, for an input `x` that nothing else outgrows.
Value unreduced(Value grad, Value x, Value target, int64_t reduction) {
  require(broadcast_shape({x, grad, target}) == x.shape());
  return reduction == kMean ? grad / extent_like(x, x.numel()) : grad;
}

/// For a kernel that computes in one of the 16-bit floats, and widens the other.
Value rounded_only(DType narrow, Value number, DType common) {
  return common == narrow ? rounded_to(number, common) : number;
}

Value weighted(Value losses, OptionalValue weight) {
  return weight ? losses * broadcast(*weight, losses.shape()) : losses;
}

void require_maps(Value x, Value target, OptionalValue weight) {
  require(x.rank() == 4 && target.dtype() == DType::I64 &&
          target.shape() == Shape{x.size(0), x.size(2), x.size(3)} &&
          (!weight || weight->numel() == x.size(1)));
}

}  // namespace

Results aten::nll_loss_forward(Value x, Value target, OptionalValue weight, int64_t reduction,
                               Extent ignore_index) {
  const Targets targets(x, target, weight, ignore_index);
  const Value picked = take_along(x, targets.axis, targets.index, targets.index.shape());
  const Value losses = where(targets.counts, -picked * targets.weight, 0);
  if (reduction == kNone && x.rank() > 1)
    return {reshape(losses, target.shape()), number_like(x, 0)};
  const Value total_weight = total(where(targets.counts, targets.weight, 0));
  return {reduction == kMean ? total(losses) / total_weight : total(losses), total_weight};
}

Value aten::nll_loss_backward(Value grad, Value x, Value target, OptionalValue weight,
                              int64_t reduction, Extent ignore_index, Value total_weight) {
  const Targets targets(x, target, weight, ignore_index);
  grad = reshape(grad, reduction == kNone ? targets.index.shape() : Shape{});
  if (reduction == kMean) grad = grad / reshape(total_weight, {});
  const Value chosen = where(targets.counts, targets.index, -1);
  return where(equal(coordinate(x.graph(), x.shape(), targets.axis), chosen),
               -grad * targets.weight, 0);
}

Results aten::nll_loss2d_forward(Value x, Value target, OptionalValue weight, int64_t reduction,
                                 Extent ignore_index) {
  require_maps(x, target, weight);
  return nll_loss_forward(x, target, weight, reduction, ignore_index);
}

Value aten::nll_loss2d_backward(Value grad, Value x, Value target, OptionalValue weight,
                                int64_t reduction, Extent ignore_index, Value total_weight,
                                const View& layout) {
  // Eager lays the gradient out like the input, and then insists that it is contiguous.
  require(layout.memory_order() == all_axes(x.rank()));
  require_maps(x, target, weight);
  require(total_weight.numel() == 1 &&
          (reduction == kNone ? grad.shape() == target.shape() : grad.numel() == 1));
  return nll_loss_backward(grad, x, target, weight, reduction, ignore_index, total_weight);
}

Value aten::mse_loss(Value x, Value target, int64_t reduction) {
  return reduced((x - target) * (x - target), reduction);
}

Value aten::mse_loss_backward(Value grad, Value x, Value target, int64_t reduction) {
  return 2 * unreduced(grad, x, target, reduction) * (x - target);
}

Value aten::smooth_l1_loss(Value x, Value target, int64_t reduction, double beta, DType common) {
  const Value error = abs(x - target);
  const Value knee = rounded_only(DType::F16, number_like(x, beta), common);
  return reduced(where(error < knee, 0.5 * error * error / knee, error - 0.5 * knee), reduction);
}

Value aten::smooth_l1_loss_backward(Value grad, Value x, Value target, int64_t reduction,
                                    double beta) {
  require(beta >= 0);
  return unreduced(grad, x, target, reduction) * clamped((x - target) / beta, -1, 1);
}

Value aten::huber_loss(Value x, Value target, int64_t reduction, double delta, DType common) {
  require(delta > 0 && broadcast_shape({x, target}) == x.shape());
  const Value error = abs(x - target);
  const Value knee = rounded_only(DType::BF16, number_like(x, delta), common);
  return reduced(where(error < knee, 0.5 * error * error, knee * (error - 0.5 * knee)), reduction);
}

Value aten::huber_loss_backward(Value grad, Value x, Value target, int64_t reduction, double delta,
                                DType common) {
  require(delta > 0);
  const Value knee = rounded_to(number_like(x, delta), common);
  return unreduced(grad, x, target, reduction) * minimum(maximum(x - target, -knee), knee);
}

Value aten::binary_cross_entropy(Value x, Value target, OptionalValue weight, int64_t reduction) {
  constexpr double kLowestLogarithm = -100;
  require(x.shape() == target.shape());
  check((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1));
  const Value losses = (target - 1) * maximum(log1p(-x), kLowestLogarithm) -
                       target * maximum(log(x), kLowestLogarithm);
  return reduced(weighted(losses, weight), reduction);
}

Value aten::binary_cross_entropy_backward(Value grad, Value x, Value target, OptionalValue weight,
                                          int64_t reduction) {
  constexpr float kLowestVariance = 1e-12F;
  require(x.shape() == target.shape() && (grad.rank() == 0 || grad.shape() == x.shape()));
  const Value slope = (x - target) / maximum((1 - x) * x, kLowestVariance);
  return weighted(unreduced(grad, x, target, reduction) * slope, weight);
}

}  // namespace wick
