// Convolutions whose last two axes have a window of 3x3 and a stride of 1, by Winograd's method.
// In three dimensions each slice is an image, with the window's slices side by side as channels.

#include <algorithm>
#include <bit>

#include "kernels/tiles.h"
#include "kernels/winograd.h"
#include "passes/packing.h"

namespace wick::packing {
namespace {

constexpr int64_t kMostGradientParts = 16;

/// `result` and `weight` are the shapes of the convolution's, and `x` is channels-last.
std::optional<kernels::SmallConvolution> as_small(const Node& node, Value x, const Shape& weight,
                                                  const Shape& result) {
  const Shape unit = {1, 1};
  // Its rounding errors are too large for f64's users.
  if (node.dtype != DType::F32 || count(weight) < 4 || weight[1] != x.size(-1) ||
      part(weight, -2) != Shape{3, 3} || part(node.attribute("stride"), -2) != unit ||
      part(node.attribute("dilation"), -2) != unit) {
    return std::nullopt;
  }
  return kernels::SmallConvolution{(result[0] * numel(part(result, 2, -2))).hint(),
                                   result.end()[-2].hint(), result.back().hint(),
                                   numel(part(weight, 1, -2)).hint(), weight[0].hint()};
}

/// [images, height + 2, width + 2, channels]
Value as_images(const Node& node, Value x, const Shape& weight, const Shape& result) {
  x = slice(slice(x, -3, 0, result.end()[-2] + 2), -2, 0, result.back() + 2);
  if (x.rank() == 4) return x;
  x = windows(x, 1, {result[2]}, {weight[2]}, {node.attribute("stride")[0]},
              {node.attribute("dilation")[0]});
  return reshape(copy(transpose(x)),
                 {result[0] * result[2], x.size(2), x.size(3), weight[2] * weight[1]});
}

/// Whether the kernel can read these weights, [out, c, 9], where they lie.
bool has_adjacent_taps(Value taps) {
  const Value source = taps.node().op == Op::View ? taps.operand(0) : taps;
  const Extent step = view_of(taps).strides[2];
  return source.node().op == Op::Input && (step == 1 || step == -1);
}

/// [panels, points, c, width]
Value transformed(const Packer& packer, Value weight, int tile) {
  const Extent width = kernels::panel_width(weight.size(0).hint(), weight.dtype(), packer.target);
  // Packing keeps the order of the channels and taps, and so is one plain transpose.
  const Value packed = copy(cut_into_panels(move_axis(weight, 0, -1), 0, width));
  Value points = move_axis(packed, 1, 3);  // [panels, 3, 3, channel, width]
  for (const int axis : {1, 2}) {
    const Values taps = {slice(points, axis, 0, 1), slice(points, axis, 1, 1),
                         slice(points, axis, 2, 1)};
    points = concat(kernels::winograd::transform_weight(taps, tile), axis);
  }
  return reshape(packer.stored(points),
                 {packed.size(0), (tile + 2) * (tile + 2), weight.size(1), width});
}

}  // namespace

std::optional<Value> winograd_convolution(const Packer& packer, const Node& node, Value x,
                                          Value weight) {
  const Shape& shape = node.shape;
  const auto layer = as_small(node, x, weight.shape(), shape);
  if (!layer) return std::nullopt;
  x = as_images(node, x, weight.shape(), shape);
  if (weight.rank() == 5) weight = reshape(transpose(weight, 1, 2), {shape[1], x.size(3), 3, 3});
  const Value taps = reshape(weight, {shape[1], x.size(3), 9});
  const auto [tile, in_kernel] =
      kernels::choose_winograd(*layer, packer.is_invariant, has_adjacent_taps(taps), packer.target);
  if (tile == 0) return std::nullopt;
  const Value result = x.graph().add({.op = Op::Winograd,
                                      .dtype = x.dtype(),
                                      .shape = {x.size(0), x.size(1) - 2, x.size(2) - 2, shape[1]},
                                      .immediate = tile},
                                     {x, in_kernel ? taps : transformed(packer, weight, tile)});
  return move_axis(reshape(result, joined(joined({shape[0]}, part(shape, 2)), {shape[1]})), -1, 1);
}

std::optional<Value> winograd_correlation(const Packer& packer, const Node& node, Value x,
                                          Value gradient) {
  const Shape& weight = node.shape;
  const Shape result = move_axis(gradient, -1, 1).shape();
  const auto layer = as_small(node, x, weight, result);
  const int tile = layer ? kernels::winograd_gradient_tile(*layer, packer.target) : 0;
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
