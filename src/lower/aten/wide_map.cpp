#include "lower/aten/wide_map.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace wick {
namespace {

// Each phase that is a convolution of its own is a kernel to compile. Together they are one, but
// spend work on the zeros that give them all the same window.
constexpr int64_t kMostSeparatePhases = 9;

/// Along one axis: the taps that reach the wide map at one remainder modulo the stride.
struct Phase {
  Extent first_tap, taps, tap_step;
  Extent dilation;
  Extent before, after;  // The narrow map's padding.
};

/// By remainder, for `length` positions each. No tap reaches some.
using Phases = std::vector<std::optional<Phase>>;

/// At least `amount`, and the same for odd and even sizes.
Extent steady_bound(Extent amount) {
  if (is_steady(amount)) return amount.hint();
  const Extent bound = std::max<int64_t>(amount.hint(), 0) + 1;
  return is_surely_less(amount, bound + 1) ? bound : amount;
}

Phases phases_along(const Slide& slide, Extent length) {
  const int64_t stride = slide.stride.fixed();
  const int64_t dilation = slide.dilation.fixed();
  const int64_t common = std::gcd(stride, dilation);
  Phases phases(stride);
  int64_t most_skipped = std::numeric_limits<int64_t>::min();
  for (int64_t tap = 0; tap < std::min(slide.taps.fixed(), stride / common); ++tap) {
    const int64_t origin = tap * dilation - slide.before.fixed();
    const int64_t remainder = (origin % stride + stride) % stride;
    const int64_t skipped = (remainder - origin) / stride;
    const Extent taps = ceil_div(slide.taps - tap, Extent(stride / common));
    phases[remainder] = {tap, taps, stride / common, dilation / common,
                         (taps - 1) * (dilation / common) - skipped};
    most_skipped = std::max(most_skipped, skipped);
  }
  // With the same padding after them, more phases share one padded map.
  const Extent after = steady_bound(most_skipped + length - slide.positions);
  for (std::optional<Phase>& phase : phases) {
    if (phase) phase->after = after;
  }
  return phases;
}

class WideMap {
 public:
  WideMap(Value narrow, Value weight, const Slides& slides, Extent groups)
      : narrow_(narrow), weight_(weight), slides_(slides), groups_(groups), space_(count(slides)) {}

  Value value() && {
    // Most of the padded narrow map would be zeros.
    const auto is_thin = [](const Slide& slide) {
      return slide.dilation > 1 && slide.dilation > slide.positions * slide.stride;
    };
    const auto has_every_phase = [](const Slide& slide) {
      return slide.dilation == 1 && slide.taps >= slide.stride;
    };
    if (std::ranges::any_of(slides_, is_thin)) return scattered();
    if (numel(each(slides_, &Slide::stride)) <= kMostSeparatePhases) return phase_by_phase();
    return std::ranges::all_of(slides_, has_every_phase) ? all_phases_at_once() : scattered();
  }

 private:
  Extent batch() const { return narrow_.size(0); }
  Extent channels() const { return weight_.size(1) * groups_; }

  /// From [n, rounded extents..., c], in which the map starts at `starts`.
  Value cropped(Value wide, const Shape& starts) const {
    for (int i = 0; i < space_; ++i) wide = slice(wide, 1 + i, starts[i], slides_[i].extent);
    return move_axis(wide, -1, 1);
  }

  /// Of stride 1. `taps` is [out, results of a group, window...].
  Value convolution(Value taps, const Shape& before, const Shape& after, const Shape& dilation,
                    const Shape& positions) const {
    const Shape window = part(taps.shape(), 2);
    const Extent inputs = taps.size(0) / groups_;
    const Extent results = groups_ * taps.size(1);
    taps = transpose(reshape(taps, joined({groups_, inputs, taps.size(1)}, window)), 1, 2);
    return narrow_.graph().add({.op = Op::Convolution,
                                .dtype = narrow_.dtype(),
                                .shape = joined({batch(), results}, positions),
                                .attributes = {Shape(space_, 1), dilation}},
                               {pad(narrow_, before, after, number_like(narrow_, 0)),
                                reshape(taps, joined({results, inputs}, window))});
  }

  // Each phase is a convolution.

  Value phase_by_phase() {
    Shape rounded = {batch()};
    for (const Slide& slide : slides_) {
      lengths_.push_back(ceil_div(slide.extent, slide.stride));
      phases_.push_back(phases_along(slide, lengths_.back()));
      rounded.push_back(lengths_.back() * slide.stride);
    }
    if (numel(each(slides_, &Slide::stride)) > 1)
      return cropped(reshape(interleaved({}), joined(rounded, {channels()})), Shape(space_, 0));
    std::vector<Phase> only;
    for (const Phases& phases : phases_) only.push_back(*phases[0]);
    return convolution_of(only);
  }

  /// [n, (position, remainder)..., channel], for one remainder along each of the first axes.
  Shape shape_within(int fixed_axes) const {
    Shape shape = {batch()};
    for (int i = 0; i < space_; ++i)
      shape.insert(shape.end(), {lengths_[i], i < fixed_axes ? 1 : slides_[i].stride});
    return joined(shape, {channels()});
  }

  Value interleaved(const std::vector<Phase>& chosen) const {
    const int axis = count(chosen);
    if (axis == space_)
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
    return convolution(taps, before, after, dilation, lengths_);
  }

  // The phases, or the taps, are channels of one convolution.

  /// From [n, c and offsets..., positions...] to [n, c, (position, offset)...].
  Value with_offsets_in_place(Value x, const Shape& offsets) const {
    x = reshape(x, joined(joined({batch(), channels()}, offsets), part(x.shape(), 2)));
    Axes order = {0, 1};
    for (int i = 0; i < space_; ++i) order.insert(order.end(), {2 + space_ + i, 2 + i});
    return permute(x, order);
  }

  Value all_phases_at_once() const {
    const Shape stride = each(slides_, &Slide::stride);
    Shape window, spare, split = part(weight_.shape(), 0, 2);
    Shape before, after, lengths, starts, rounded = {batch(), channels()};
    for (const Slide& slide : slides_) {
      window.push_back(ceil_div(slide.taps, slide.stride));
      spare.push_back(window.back() * slide.stride - slide.taps);
      split.insert(split.end(), {window.back(), slide.stride});
      // The strides that lie wholly within the padding. Trimming may have made that negative.
      const Extent lead = ceil_div(larger(-slide.before, 0), slide.stride);
      const Extent skipped = (slide.before + lead * slide.stride) / slide.stride - lead;
      starts.push_back(slide.before - skipped * slide.stride);
      lengths.push_back(ceil_div(starts.back() + slide.extent, slide.stride));
      before.push_back(window.back() - 1 - skipped);
      after.push_back(steady_bound(skipped + lengths.back() - slide.positions));
      rounded.push_back(lengths.back() * slide.stride);
    }
    Value taps = reshape(pad(weight_, Shape(space_, 0), spare, number_like(weight_, 0)), split);
    for (int i = 0; i < space_; ++i) taps = move_axis(taps, 3 + 2 * i, 2 + i);
    taps = reshape(taps, joined({weight_.size(0), weight_.size(1) * numel(stride)}, window));
    taps = reversed(taps, part(all_axes(taps.rank()), 2));
    const Value phases = convolution(taps, before, after, Shape(space_, 1), lengths);
    return cropped(move_axis(reshape(with_offsets_in_place(phases, stride), rounded), 1, -1),
                   starts);
  }

  /// Adds the product of each position and tap to the element that it lies on.
  Value scattered() const {
    const Shape window = each(slides_, &Slide::taps);
    const Shape none(space_, 0);
    const Shape ones(space_, 1);
    const Value taps =
        reshape(weight_, joined({weight_.size(0), weight_.numel() / weight_.size(0)}, ones));
    const Value terms =
        move_axis(with_offsets_in_place(
                      convolution(taps, none, none, ones, part(narrow_.shape(), 2)), window),
                  1, -1);
    const Shape extents = each(slides_, &Slide::extent);
    const Shape shape = joined(joined({batch()}, extents), {channels()});
    const Shape strides = View::contiguous(shape).strides;
    View target = View::constant(terms.shape());
    target.strides.front() = strides.front();
    target.strides.back() = strides.back();
    Values indices;
    for (int i = 0; i < space_; ++i) {
      target.shape.push_back(extents[i]);
      target.strides.push_back(strides[1 + i]);
      Shape along(terms.rank(), 1);
      along[1 + 2 * i] = slides_[i].positions;
      along[2 + 2 * i] = window[i];
      indices.push_back(reshape(slides_[i].elements(terms.graph()), along));
    }
    const Value blank = zeros(terms.graph(), shape, terms.dtype());
    return move_axis(update(blank, target, terms, indices, Arith::Add), -1, 1);
  }

  Value narrow_, weight_;
  const Slides& slides_;
  Extent groups_;
  int space_;
  Shape lengths_;
  std::vector<Phases> phases_;  // By axis.
};

}  // namespace

Value transposed_convolution(Value narrow, Value weight, const Slides& slides, Extent groups) {
  return WideMap(narrow, weight, slides, groups).value();
}

}  // namespace wick
