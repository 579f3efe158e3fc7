// Convolutions whose last two axes have a small window and a stride of 1, by Winograd's method. In
// one dimension an image is a single row. In three each slice is an image, with the window's slices
// side by side as channels.

#include <algorithm>
#include <bit>

#include "kernels/tiles.h"
#include "kernels/winograd.h"
#include "passes/packing.h"

namespace wick::packing {
namespace {

/// The last two spatial extents of [n or out, channels, space...]
Shape plane_of(const Shape& shape) { return part(joined({1}, part(shape, 2)), -2); }

/// `result` and `weight` are the shapes of the convolution's, and `x` is channels-last.
std::optional<kernels::SmallConvolution> as_small(const Node& node, Value x, const Shape& weight,
                                                  const Shape& result) {
  const auto is_unit = [&](std::string_view name) {
    return part(joined({1}, node.attribute(name)), -2) == Shape{1, 1};
  };
  const Shape window = plane_of(weight);
  // Its rounding errors are too large for f64's users.
  if (node.dtype != DType::F32 || weight[1] != x.size(-1) || !is_unit("stride") ||
      !is_unit("dilation") || std::max(window[0], window[1]) >= kMostWinogradPoints) {
    return std::nullopt;
  }
  const Shape plane = plane_of(result);
  return kernels::SmallConvolution{
      numel(result).hint() / (result[1] * numel(plane)).hint(),
      plane[0].hint(),
      plane[1].hint(),
      numel(part(weight, 1)).hint() / numel(window).hint(),
      weight[0].hint(),
      {static_cast<int>(window[0].fixed()), static_cast<int>(window[1].fixed())}};
}

/// [images, rows, columns, channels], with no more rows and columns than the result needs.
Value as_images(const Node& node, Value x, const Shape& weight, const Shape& result) {
  if (x.rank() == 3) x = unsqueeze(x, 1);
  for (const int axis : {0, 1})
    x = slice(x, axis - 3, 0, plane_of(result)[axis] + plane_of(weight)[axis] - 1);
  if (x.rank() == 4) return x;
  x = windows(x, 1, {result[2]}, {weight[2]}, {node.attribute("stride")[0]},
              {node.attribute("dilation")[0]});
  return reshape(copy(transpose(x)),
                 {result[0] * result[2], x.size(2), x.size(3), weight[2] * weight[1]});
}

/// Whether the kernel can read these weights, [out, c, 9], where they lie.
bool has_adjacent_taps(Value taps) {
  const Extent step = view_of(taps).strides[2];
  return source_of(taps).node().op == Op::Input && (step == 1 || step == -1);
}

/// [panels, points, c, width]
Value transformed(const Packer& packer, Value weight, const WinogradTiling& tiling) {
  const Extent width = kernels::panel_width(weight.size(0).hint(), weight.dtype(), packer.target);
  // Packing keeps the order of the channels and taps, and so is one plain transpose.
  const Value packed = copy(cut_into_panels(move_axis(weight, 0, -1), 0, width));
  Value points = move_axis(packed, 1, 3);  // [panels, window..., channel, width]
  for (const int axis : {0, 1}) {
    Values taps;
    for (int tap = 0; tap < tiling.taps[axis]; ++tap)
      taps.push_back(slice(points, 1 + axis, tap, 1));
    points = concat(
        kernels::winograd::to_points(taps, kernels::winograd::Line::Taps, tiling.points(axis)),
        1 + axis);
  }
  return reshape(packer.stored(points), {packed.size(0), tiling.points(), weight.size(1), width});
}

}  // namespace

std::optional<Value> winograd_convolution(const Packer& packer, const Node& node, Value x,
                                          Value weight) {
  const Shape& shape = node.shape;
  const auto layer = as_small(node, x, weight.shape(), shape);
  if (!layer) return std::nullopt;
  x = as_images(node, x, weight.shape(), shape);
  const Shape window = plane_of(weight.shape());
  if (weight.rank() == 5) weight = transpose(weight, 1, 2);
  weight = reshape(weight, joined({shape[1], x.size(3)}, window));
  const Value taps = reshape(weight, {shape[1], x.size(3), numel(window)});
  const auto [side, in_kernel] = kernels::choose_winograd(
      *layer, packer.is_invariant, layer->tiling(1).is_three_by_three() && has_adjacent_taps(taps),
      packer.target);
  if (side == 0) return std::nullopt;
  const Value result =
      x.graph().add({.op = Op::Winograd,
                     .dtype = x.dtype(),
                     .shape = joined(joined({x.size(0)}, plane_of(shape)), {shape[1]}),
                     .immediate = side},
                    {x, in_kernel ? taps : transformed(packer, weight, layer->tiling(side))});
  return move_axis(reshape(result, joined(joined({shape[0]}, part(shape, 2)), {shape[1]})), -1, 1);
}

std::optional<Value> winograd_correlation(const Packer& packer, const Node& node, Value x,
                                          Value gradient) {
  const Shape& weight = node.shape;
  const Shape result = move_axis(gradient, -1, 1).shape();
  const auto layer = as_small(node, x, weight, result);
  if (!layer || !layer->tiling(1).is_three_by_three()) return std::nullopt;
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
  const Extent width = kernels::panel_width(weight[0].hint(), x.dtype(), packer.target);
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
