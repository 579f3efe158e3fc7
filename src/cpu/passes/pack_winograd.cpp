// Convolutions with a small window, by Winograd's method, whose kernel knows only images and a
// stride of 1. In three dimensions each slice is an image, with the window's slices side by side as
// channels. A stride's phases become channels too.
//
// The method mixes a patch's inputs, so a result that should be exactly zero, or independent of its
// neighbours, gets their rounding errors. It is kept from the convolutions whose users rely on
// that: of sequences, which are often causal; with masked taps; and with weights of one sign, which
// count or blur.

#include <algorithm>
#include <bit>

#include "cpu/model/tiles.h"
#include "cpu/model/winograd.h"
#include "cpu/passes/packing.h"

namespace wick::packing {
namespace {

// Of the outputs and of the channels. Trained or random weights show what they are in far fewer,
// and a sample that shows nothing only costs speed.
constexpr int64_t kMostSampled = 16;

/// The last two spatial extents of [n or out, channels, space...]
Shape plane_of(const Shape& shape) { return part(shape, -2); }

/// The stride along the last two spatial axes.
Shape steps_of(const Node& node) { return part(node.attribute("stride"), -2); }

/// The window that is left of a weight's when the phases have become channels.
Shape window_of(const Node& node, const Shape& weight) {
  const Shape taps = plane_of(weight);
  return {ceil_div(taps[0], steps_of(node)[0]), ceil_div(taps[1], steps_of(node)[1])};
}

/// `result` and `weight` are the shapes of the convolution's.
std::optional<kernels::SmallConvolution> as_small(const Node& node, Extent inputs,
                                                  const Shape& weight, const Shape& result) {
  // Its rounding errors are too large for f64's users.
  if (node.dtype != DType::F32 || node.immediate == kDirect || count(weight) < 4 ||
      weight[1] != inputs || part(node.attribute("dilation"), -2) != Shape{1, 1}) {
    return std::nullopt;
  }
  const Shape window = window_of(node, weight);
  for (const int axis : {0, 1}) {
    if (window[axis] >= kMostWinogradPoints || steps_of(node)[axis] > plane_of(weight)[axis])
      return std::nullopt;
    // It is a sequence, with an axis to spare.
    if (plane_of(weight)[axis] == 1 && plane_of(result)[axis] == 1) return std::nullopt;
  }
  const Words plane = hints_of(plane_of(result));
  const int64_t phases = numel(steps_of(node)).hint();
  const int64_t channels = numel(part(weight, 1)).hint() / numel(plane_of(weight)).hint();
  return kernels::SmallConvolution{
      .images = numel(result).hint() / (result[1].hint() * plane[0] * plane[1]),
      .height = plane[0],
      .width = plane[1],
      .inputs = channels * phases,
      .outputs = weight[0].hint(),
      .taps = {static_cast<int>(window[0].fixed()), static_cast<int>(window[1].fixed())},
      .is_strided = phases > 1,
      .direct_depth = numel(part(weight, 1)).hint()};
}

/// `x`, which is [n or out, channels, space...], with as many zeros at its end as give each phase
/// the same number of taps, and `spare` more along each strided axis.
Value with_whole_phases(const Node& node, Value x, const Shape& weight, int spare) {
  Shape zeros;
  for (const int axis : {0, 1}) {
    const Extent step = steps_of(node)[axis];
    zeros.push_back(
        step == 1 ? 0 : window_of(node, weight)[axis] * step - plane_of(weight)[axis] + spare);
  }
  const Node* fill = x.node().op == Op::Pad ? &x.operand(1).node() : nullptr;
  if (fill == nullptr || fill->op != Op::Constant || fill->immediate != 0)
    return pad(x, Shape(zeros.size(), 0), zeros, x.like({x.dtype(), 0}));
  Node wider = x.node();
  std::transform(zeros.rbegin(), zeros.rend(), wider.shape.rbegin(), wider.shape.rbegin(),
                 std::plus());
  return x.graph().add(wider, {x.operand(0), x.operand(1)});
}

/// From [n, height, width, c] to [n, plane..., column phase, row phase and c].
Value with_phases_as_channels(Value x, const Shape& plane, const Shape& steps) {
  if (numel(steps) == 1) return slice(slice(x, 1, 0, plane[0]), 2, 0, plane[1]);
  const Value phases = transpose(windows(x, 1, plane, steps, steps, {1, 1}), 3, 5);
  return reshape(copy(phases), {x.size(0), plane[0], plane[1], numel(steps) * x.size(3)});
}

/// [images, rows, columns, channels], with no more rows and columns than the result needs.
Value as_images(const Node& node, Value x, const Shape& weight, const Shape& result) {
  if (x.rank() == 5) {
    x = windows(x, 1, {result[2]}, {weight[2]}, {node.attribute("stride")[0]},
                {node.attribute("dilation")[0]});
    x = reshape(copy(transpose(x)),
                {result[0] * result[2], x.size(2), x.size(3), weight[2] * weight[1]});
  }
  Shape plane = plane_of(result);
  for (const int axis : {0, 1}) plane[axis] += window_of(node, weight)[axis] - 1;
  return with_phases_as_channels(x, plane, steps_of(node));
}

/// [out, the channels of `as_images`, window...]
Value as_filters(const Node& node, Value weight) {
  const Shape shape = weight.shape();
  weight = with_whole_phases(node, weight, shape, 0);
  const Shape taps = plane_of(weight.shape());
  if (weight.rank() == 5) weight = transpose(weight, 1, 2);
  const Extent channels = numel(part(shape, 1)) / numel(plane_of(shape));
  weight = move_axis(reshape(weight, joined({shape[0], channels}, taps)), 1, -1);
  return move_axis(with_phases_as_channels(weight, window_of(node, shape), steps_of(node)), -1, 1);
}

Value as_taps(Value filters) { return reshape(filters, {filters.size(0), filters.size(1), 9}); }

/// Whether the kernel can read these weights where they lie.
bool has_adjacent_taps(Value taps) {
  const Extent step = view_of(taps).strides[2];
  return source_of(taps).node().op == Op::Input && (step == 1 || step == -1);
}

/// A scalar that is true unless a sample of the weight has both signs, and something at every tap.
Value needs_direct_sum(Value weight) {
  for (const int axis : {0, 1}) {
    const Extent length = smaller(weight.size(axis), kMostSampled);
    // An odd step does not fall in with a pattern of pairs or fours.
    const Extent step = ((weight.size(axis) / length - 1) / 2) * 2 + 1;
    weight = slice(weight, axis, 0, length, step);
  }
  const Value highest = reduce(Arith::Max, weight, {0, 1});
  const Value lowest = reduce(Arith::Min, weight, {0, 1});
  const auto at_some_tap = [](Value condition) {
    return reshape(reduce(Arith::Max, condition, all_axes(condition.rank())), {});
  };
  return ~(at_some_tap(highest > 0) & at_some_tap(lowest < 0)) |
         at_some_tap(equal(highest, 0) & equal(lowest, 0));
}

/// [panels, c, 3, 3, width]
Value packed_taps(Packer packer, Value weight, Extent width) {
  packer.original = transpose(reshape(weight, {weight.size(0), numel(part(weight.shape(), 1))}));
  return packer.stored(cut_into_panels(move_axis(weight, 0, -1), 0, width));
}

/// [panels, points, c, width]
Value transformed(const Packer& packer, Value weight, const WinogradTiling& tiling, Extent width,
                  Value is_direct) {
  // Packing keeps the order of the channels and taps, and so is one plain transpose.
  const Value packed = copy(cut_into_panels(move_axis(weight, 0, -1), 0, width));
  Value points = move_axis(packed, 1, 3);  // [panels, window..., channel, width]
  for (const int axis : {0, 1}) {
    Values taps;
    for (int tap = 0; tap < tiling.taps[axis]; ++tap)
      taps.push_back(slice(points, 1 + axis, tap, 1));
    Values line =
        kernels::winograd::to_points(taps, kernels::winograd::Line::Taps, tiling.points(axis));
    for (int tap = 0; tap < count(taps); ++tap) line[tap] = where(is_direct, taps[tap], line[tap]);
    points = concat(line, 1 + axis);
  }
  return reshape(packer.stored(points), {packed.size(0), tiling.points(), weight.size(1), width});
}

/// Cores share a gradient by its parts, its panels and its blocks of channels.
int gradient_panel_width(const kernels::SmallConvolution& layer, int64_t parts,
                         const Target& target) {
  const int lanes = target.vector_bytes / size_of(DType::F32);
  const int64_t blocks =
      ceil_div<int64_t>(layer.inputs, int64_t{2} * kernels::kFewestBlockChannels);
  int width = kernels::panel_width(layer.outputs, DType::F32, target);
  while (target.cores >= kernels::kManyCores && width > lanes &&
         parts * blocks * ceil_div<int64_t>(layer.outputs, width) < target.cores)
    width = round_up(width / 2, lanes);
  return width;
}

}  // namespace

std::optional<Value> winograd_convolution(const Packer& packer, const Node& node, Value x,
                                          Value weight, bool is_planar) {
  const Shape& shape = node.shape;
  const auto layer = as_small(node, x.size(1), weight.shape(), shape);
  // Planes are worth interleaving only if a stride's phases need a copy anyway.
  if (!layer || (is_planar && !layer->is_strided)) return std::nullopt;
  const bool may_be_plain =
      !layer->is_strided && layer->tiling(1).is_three_by_three() &&
      (packer.is_invariant || has_adjacent_taps(as_taps(as_filters(node, weight))));
  const auto [side, in_kernel] =
      kernels::choose_winograd(*layer, packer.is_invariant, may_be_plain, packer.target);
  if (side == 0) return std::nullopt;
  const Value is_direct = needs_direct_sum(weight);
  // Phases that filled the images would simplify views, and so tie the program to even sizes.
  x = with_whole_phases(node, x, weight.shape(), 1);
  // With the planes' rows in turn, that copy is a plain transpose.
  x = is_planar ? transpose(with_channels_at(x, -2)) : channels_last(x);
  x = as_images(node, x, weight.shape(), shape);
  weight = as_filters(node, weight);
  const Extent width = kernels::winograd_panel_width(layer->patches(side), layer->outputs,
                                                     in_kernel, packer.target, packer.target.cores);
  weight = !in_kernel ? transformed(packer, weight, layer->tiling(side), width, is_direct)
           : packer.is_invariant ? packed_taps(packer, weight, width)
                                 : as_taps(weight);
  const Value result =
      x.graph().add({.op = Op::Winograd,
                     .dtype = x.dtype(),
                     .shape = joined(joined({x.size(0)}, plane_of(shape)), {shape[1]}),
                     .immediate = side},
                    {x, weight, packer.stored(is_direct)});
  return move_axis(reshape(result, joined(joined({shape[0]}, part(shape, 2)), {shape[1]})), -1, 1);
}

std::optional<Value> winograd_correlation(const Packer& packer, const Node& node, Value x,
                                          Value gradient) {
  const Shape& weight = node.shape;
  const Shape result = move_axis(gradient, -1, 1).shape();
  const auto layer = as_small(node, x.size(-1), weight, result);
  if (!layer || layer->is_strided || !layer->tiling(1).is_three_by_three()) return std::nullopt;
  const int tile = kernels::winograd_gradient_tile(*layer, packer.target);
  if (tile == 0) return std::nullopt;
  x = as_images(node, x, weight, result);
  gradient = reshape(gradient, joined({x.size(0)}, part(gradient.shape(), -3)));

  // Threads that share the patches need not each transform them all, but each part is a result.
  const int64_t most_parts =
      std::min({layer->patches(tile) / (2 * kernels::kLongestWinogradStage),
                gradient.numel().hint() / numel(weight).hint(), kMostGradientParts});
  const Extent parts =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most_parts, 1))));
  const Extent width = gradient_panel_width(*layer, parts.hint(), packer.target);
  const Extent panels = ceil_div(weight[0], width);
  Value sums = x.graph().add({.op = Op::WinogradGradient,
                              .dtype = x.dtype(),
                              .shape = {parts, panels, x.size(3), 9, width},
                              .immediate = tile},
                             {x, gradient});
  sums = reshape(copy(move_axis(sum(sums, {0}), -1, 2)), {panels * width, x.size(3), 3, 3});
  sums = slice(sums, 0, 0, weight[0]);
  if (count(weight) == 4) return sums;
  return transpose(reshape(sums, {weight[0], weight[2], weight[1], 3, 3}), 1, 2);
}

}  // namespace wick::packing
