// A convolution relates three tensors: a wide map, a weight and a narrow map. Each of the three
// functions here gives one from the other two, and the operators, transposed or not, are those.

#include "aten/convolution.h"

#include <numeric>

namespace wick {
namespace {

struct Geometry {
  Geometry(Value weight, const Shape& stride, const Shape& padding, const Shape& dilation,
           Extent groups)
      : space(weight.rank() - 2), groups(groups) {
    require(space >= 1 && space <= 3 && groups > 0 && weight.numel() > 0 &&
            weight.size(0) % groups == 0);
    this->stride = per_axis(stride, space);
    this->padding = per_axis(padding, space);
    this->dilation = per_axis(dilation, space);
    for (int i = 0; i < space; ++i)
      require(this->stride[i] > 0 && this->padding[i] >= 0 && this->dilation[i] > 0);
  }

  int space;
  Extent groups;
  Shape stride, padding, dilation;
};

Value zero_padded(Value x, const Shape& before, const Shape& after) {
  return pad(x, before, after, number_like(x, 0));
}

/// From [groups * a, b, ...] to [groups * b, a, ...].
Value swap_within_groups(Value x, Extent groups) {
  const Shape rest = part(x.shape(), 2);
  const Value grouped = reshape(x, joined({groups, x.size(0) / groups, x.size(1)}, rest));
  return reshape(transpose(grouped, 1, 2), joined({groups * x.size(1), x.size(0) / groups}, rest));
}

Value narrow_map(Value wide, Value weight, const Geometry& geometry) {
  require(wide.size(1) == weight.size(1) * geometry.groups);
  return convolve(zero_padded(wide, geometry.padding, geometry.padding), weight, geometry.stride,
                  geometry.dilation);
}

/// Along one axis: the taps that reach the wide map at one remainder modulo the stride.
struct Phase {
  Extent first_tap, taps, tap_step;
  Extent dilation;
  Extent before, after;  // The narrow map's padding.
};

/// By remainder, for `length` positions each. No tap reaches some.
using Phases = std::vector<std::optional<Phase>>;

Phases phases_along(int axis, Extent narrow, Extent window, Extent length,
                    const Geometry& geometry) {
  const int64_t stride = geometry.stride[axis].fixed();
  const int64_t dilation = geometry.dilation[axis].fixed();
  const int64_t common = std::gcd(stride, dilation);
  Phases phases(stride);
  Extent after = -narrow;
  for (int64_t tap = 0; tap < std::min(window.fixed(), stride / common); ++tap) {
    const int64_t origin = tap * dilation - geometry.padding[axis].fixed();
    const int64_t remainder = (origin % stride + stride) % stride;
    const int64_t skipped = (remainder - origin) / stride;
    const Extent taps = ceil_div(window - tap, Extent(stride / common));
    phases[remainder] = {tap, taps, stride / common, dilation / common,
                         (taps - 1) * (dilation / common) - skipped};
    after = std::max(after, skipped + length - narrow);
  }
  // With the same padding after them, more phases share one padded map.
  for (std::optional<Phase>& phase : phases) {
    if (phase) phase->after = after;
  }
  return phases;
}

/// Each phase is a convolution of stride 1, so no work is spent on the zeros between strides.
class WideMap {
 public:
  WideMap(Value narrow, Value weight, const Shape& extents, const Geometry& geometry)
      : narrow_(narrow), weight_(weight), extents_(extents), geometry_(geometry) {
    require(narrow.size(1) == weight.size(0));
    for (int i = 0; i < geometry.space; ++i) {
      lengths_.push_back(ceil_div(extents[i], geometry.stride[i]));
      phases_.push_back(
          phases_along(i, narrow.size(2 + i), weight.size(2 + i), lengths_[i], geometry));
    }
  }

  Value value() const {
    if (numel(geometry_.stride) == 1) {
      std::vector<Phase> only;
      for (const Phases& phases : phases_) only.push_back(*phases[0]);
      return convolution_of(only);
    }
    Shape rounded = {narrow_.size(0)};
    for (int i = 0; i < geometry_.space; ++i) rounded.push_back(lengths_[i] * geometry_.stride[i]);
    Value wide = reshape(interleaved({}), joined(rounded, {channels()}));
    for (int i = 0; i < geometry_.space; ++i) wide = slice(wide, 1 + i, 0, extents_[i]);
    return move_axis(wide, -1, 1);
  }

 private:
  Extent channels() const { return weight_.size(1) * geometry_.groups; }

  /// [n, (position, remainder)..., channel], for one remainder along each of the first axes.
  Shape shape_within(int fixed_axes) const {
    Shape shape = {narrow_.size(0)};
    for (int i = 0; i < geometry_.space; ++i)
      shape.insert(shape.end(), {lengths_[i], i < fixed_axes ? 1 : geometry_.stride[i]});
    return joined(shape, {channels()});
  }

  Value interleaved(const std::vector<Phase>& chosen) const {
    const int axis = count(chosen);
    if (axis == geometry_.space)
      return reshape(move_axis(convolution_of(chosen), 1, -1), shape_within(axis));
    Values pieces;
    for (const std::optional<Phase>& phase : phases_[axis]) {
      pieces.push_back(phase ? interleaved(joined(chosen, {*phase}))
                             : zeros(narrow_.graph(), shape_within(axis + 1), narrow_.dtype()));
    }
    return concat(pieces, 2 + 2 * axis);
  }

  Value convolution_of(const std::vector<Phase>& phases) const {
    Value taps = weight_;
    Shape before, after, dilation;
    for (const Phase& phase : phases) {
      const int axis = 2 + count(before);
      taps = reversed(slice(taps, axis, phase.first_tap, phase.taps, phase.tap_step), {axis});
      before.push_back(phase.before);
      after.push_back(phase.after);
      dilation.push_back(phase.dilation);
    }
    return narrow_.graph().add(
        {.op = Op::Convolution,
         .dtype = narrow_.dtype(),
         .shape = joined({narrow_.size(0), channels()}, lengths_),
         .attributes = {Shape(geometry_.space, 1), dilation}},
        {zero_padded(narrow_, before, after), swap_within_groups(taps, geometry_.groups)});
  }

  Value narrow_, weight_;
  Shape extents_;
  const Geometry& geometry_;
  Shape lengths_;
  std::vector<Phases> phases_;  // By axis.
};

Value wide_map(Value narrow, Value weight, const Shape& extents, const Geometry& geometry) {
  return WideMap(narrow, weight, extents, geometry).value();
}

Value weight_between(Value wide, Value narrow, const Shape& shape, const Geometry& geometry) {
  return correlate(zero_padded(wide, geometry.padding, geometry.padding), narrow, shape,
                   geometry.stride, geometry.dilation);
}

Shape transposed_extents(Value x, Value weight, const Geometry& geometry,
                         const Shape& output_padding) {
  Shape extents = per_axis(output_padding, geometry.space);
  for (int i = 0; i < geometry.space; ++i) {
    require(extents[i] >= 0 && extents[i] < std::max(geometry.stride[i], geometry.dilation[i]));
    extents[i] += (x.size(2 + i) - 1) * geometry.stride[i] +
                  (weight.size(2 + i) - 1) * geometry.dilation[i] + 1 - 2 * geometry.padding[i];
    require(extents[i] > 0);
  }
  return extents;
}

}  // namespace

Value aten::convolution(Value x, Value weight, OptionalValue bias, const Shape& stride,
                        const Shape& padding, const Shape& dilation, bool transposed,
                        const Shape& output_padding, Extent groups) {
  require(x.rank() == weight.rank() && x.numel() > 0);
  const Geometry geometry(weight, stride, padding, dilation, groups);
  const Value y =
      transposed
          ? wide_map(x, weight, transposed_extents(x, weight, geometry, output_padding), geometry)
          : narrow_map(x, weight, geometry);
  require(!bias || bias->shape() == Shape{y.size(1)});
  return bias ? y + along(*bias, 1, y.rank()) : y;
}

Results aten::convolution_backward(Value grad, Value x, Value weight,
                                   const std::optional<Shape>& /*bias_sizes*/, const Shape& stride,
                                   const Shape& padding, const Shape& dilation, bool transposed,
                                   const Shape& output_padding, Extent groups,
                                   const std::vector<bool>& wanted) {
  require(grad.shape() ==
          convolution(x, weight, {}, stride, padding, dilation, transposed, output_padding, groups)
              .shape());
  const Geometry geometry(weight, stride, padding, dilation, groups);
  Results gradients(3, absent());
  if (wanted[0]) {
    gradients[0] = transposed ? narrow_map(grad, weight, geometry)
                              : wide_map(grad, weight, part(x.shape(), 2), geometry);
    // An output padding of a stride or more leaves room for positions that the input never had.
    for (int axis = 2; axis < x.rank(); ++axis)
      gradients[0] = slice(gradients[0], axis, 0, x.size(axis));
  }
  if (wanted[1]) {
    gradients[1] =
        weight_between(transposed ? grad : x, transposed ? x : grad, weight.shape(), geometry);
  }
  if (wanted[2]) gradients[2] = flatten(sum(grad, joined({0}, part(all_axes(x.rank()), 2))));
  return gradients;
}

}  // namespace wick
