// A convolution relates three tensors: a wide map, a weight and a narrow map. Each of the three
// functions here gives one from the other two, and the operators, transposed or not, are those.

#include "aten/convolution.h"

#include "lower/aten/wide_map.h"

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

/// The part of a convolution that does not only meet padding.
class LivePart {
 public:
  /// The shapes are those of the three tensors.
  LivePart(const Shape& wide, const Shape& weight, const Shape& narrow, const Geometry& geometry)
      : window_(part(weight, 2)), positions_(part(narrow, 2)) {
    for (int i = 0; i < geometry.space; ++i) {
      const Slide slide{wide[2 + i],        positions_[i],        window_[i],
                        geometry.stride[i], geometry.dilation[i], geometry.padding[i]};
      is_trimmed_.push_back(slide.is_mostly_padding());
      slides_.push_back(is_trimmed_[i] ? slide.trimmed() : slide);
    }
  }

  const Slides& slides() const { return slides_; }
  Shape each(Extent Slide::*field) const { return wick::each(slides_, field); }

  /// The wide map with its padding. From here on, the slides are those over that.
  Value lay_out(Value wide) {
    Shape after;
    for (int i = 0; i < count(slides_); ++i) {
      Slide& slide = slides_[i];
      if (is_trimmed_[i] && slide.is_sparse()) {
        wide = slide.gather(wide, 2 + i);
        slide = slide.gathered();
      }
      // The given amount, unlike the one that is reached, is the same for odd and even sizes.
      after.push_back(is_trimmed_[i] ? slide.after() : slide.before);
    }
    return zero_padded(wide, each(&Slide::before), after);
  }

  Value of_weight(Value weight) const { return cut(weight, &Slide::first_tap, &Slide::taps); }
  Value of_narrow(Value narrow) const {
    return cut(narrow, &Slide::first_position, &Slide::positions);
  }
  Value whole_weight(Value live) const { return fill_up(live, &Slide::first_tap, window_); }
  Value whole_narrow(Value live) const { return fill_up(live, &Slide::first_position, positions_); }

 private:
  static Value zero_padded(Value x, const Shape& before, const Shape& after) {
    return pad(x, before, after, number_like(x, 0));
  }

  Value cut(Value x, Extent Slide::*first, Extent Slide::*length) const {
    for (int i = 0; i < count(slides_); ++i) {
      if (is_trimmed_[i]) x = slice(x, 2 + i, slides_[i].*first, slides_[i].*length);
    }
    return x;
  }

  Value fill_up(Value x, Extent Slide::*first, Shape lengths) const {
    for (int i = 0; i < count(slides_); ++i)
      lengths[i] = is_trimmed_[i] ? lengths[i] - slides_[i].*first - x.size(2 + i) : 0;
    return zero_padded(x, each(first), lengths);
  }

  Shape window_, positions_;
  Slides slides_;
  std::vector<bool> is_trimmed_;
};

Value narrow_map(Value wide, Value weight, const Geometry& geometry) {
  require(wide.size(1) == weight.size(1) * geometry.groups);
  Shape narrow = {wide.size(0), weight.size(0)};
  for (int i = 0; i < geometry.space; ++i) {
    const Extent room = wide.size(2 + i) + geometry.padding[i] + geometry.padding[i] -
                        geometry.dilation[i] * (weight.size(2 + i) - 1) - 1;
    require(room >= 0);
    narrow.push_back(room / geometry.stride[i] + 1);
  }
  LivePart live(wide.shape(), weight.shape(), narrow, geometry);
  wide = live.lay_out(wide);
  return live.whole_narrow(convolve(wide, live.of_weight(weight), live.each(&Slide::stride),
                                    live.each(&Slide::dilation)));
}

Value wide_map(Value narrow, Value weight, const Shape& extents, const Geometry& geometry) {
  require(narrow.size(1) == weight.size(0));
  const LivePart live(joined({0, 0}, extents), weight.shape(), narrow.shape(), geometry);
  return transposed_convolution(live.of_narrow(narrow), live.of_weight(weight), live.slides(),
                                geometry.groups);
}

Value weight_between(Value wide, Value narrow, const Shape& shape, const Geometry& geometry) {
  LivePart live(wide.shape(), shape, narrow.shape(), geometry);
  wide = live.lay_out(wide);
  return live.whole_weight(correlate(wide, live.of_narrow(narrow),
                                     joined(part(shape, 0, 2), live.each(&Slide::taps)),
                                     live.each(&Slide::stride), live.each(&Slide::dilation)));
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
