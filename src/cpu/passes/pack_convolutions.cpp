// A convolution, or its weight's gradient, as a contraction with a view of overlapping windows.

#include <algorithm>

#include "cpu/passes/packing.h"
#include "ir/dots.h"

namespace wick::packing {
namespace {

// The parts of a weight's gradient may add this share to the memory that it reads anyway.
constexpr int64_t kOperandsOverParts = 16;
// Fewer channels than this would leave lanes idle as the columns of a product.
constexpr int64_t kFewestColumns = 16;
constexpr int64_t kVectorsOfAnyWidth = 7;
constexpr int64_t kMostPlanes = 4;

/// Whether to read the channels as the planes that they are. An image's few would be slow to
/// interleave, and a row of the window makes a run of its own.
bool stays_planar(Value x, const Node& node, const Shape& weight) {
  if (x.size(1).hint() > kMostPlanes || weight[1] != x.size(1) || weight.back().hint() < 3)
    return false;
  if (x.node().op == Op::Pad) x = x.operand(0);
  return view_of(x).strides.back().hint() == 1 && node.attribute("dilation").back().hint() == 1;
}

/// From channels-last to [n, positions..., group, window..., channel]. It is only a view.
Value windows_of(Value x, const Node& node, const Shape& positions, const Shape& weight) {
  x = reshape(x, joined(part(x.shape(), 0, -1), {x.size(-1) / weight[1], weight[1]}));
  x = windows(x, 1, positions, part(weight, 2), node.attribute("stride"),
              node.attribute("dilation"));
  return move_axis(x, count(positions) + 2, -1);
}

bool is_pointwise(const Shape& weight, Extent channels) {
  return weight[1] == channels && numel(part(weight, 2)) == 1;
}

/// The same weight for fewer and larger groups, with zeros between the old ones, if that fills a
/// vector that one group's outputs would leave half empty.
Value with_groups_joined(Value weight, Extent groups, const Target& target) {
  const Extent outputs = weight.size(0) / groups;
  const int64_t lanes = target.vector_bytes / size_of(sum_type(weight.dtype()));
  int64_t together = 1;
  while (2 * together * outputs.hint() <= lanes && groups % (2 * together) == 0) together *= 2;
  if (together == 1) return weight;
  const Shape rest = part(weight.shape(), 1);
  const Shape shape = joined({groups / together, together, outputs, together}, rest);
  const auto group = [&](int axis) { return coordinate(weight.graph(), shape, axis); };
  weight = reshape(weight, joined({groups / together, together, outputs, 1}, rest));
  return reshape(where(equal(group(1), group(3)), weight, 0),
                 joined({groups * outputs, rest[0] * together}, part(rest, 1)));
}

/// A pointwise convolution of a map whose channels are scaled, as by squeeze-and-excite. Where the
/// weights are smaller than an image, it scales those, and spares a pass over the map.
std::optional<Value> with_scaled_weights(const Node& node, Value x, Value weight) {
  const Shape positions = part(node.shape, 2);
  if (x.node().op != Op::Arith || x.node().arith != Arith::Mul || x.operand(0).rank() == 0 ||
      x.operand(1).rank() == 0 || !is_pointwise(weight.shape(), x.size(1)) ||
      numel(positions).hint() < 2 * weight.size(0).hint()) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    Value scales = x.operand(side);
    if (part(view_of(scales).strides, 2) != Shape(positions.size(), 0)) continue;
    for (int axis = 2; axis < x.rank(); ++axis) scales = slice(scales, axis, 0, 1);
    const Value matrix = keep(transpose(reshape(weight, part(weight.shape(), 0, 2))));
    const Value scaled = copy(reshape(scales, {x.size(0), x.size(1), 1}) * matrix);
    const Value left =
        windows_of(channels_last(x.operand(1 - side)), node, positions, weight.shape());
    const Value right =
        reshape(scaled, joined(joined({x.size(0)}, Shape(positions.size(), 1)), matrix.shape()));
    return move_axis(product(Op::Contract, left, right, x.rank() - 1, matrix.size(1)), -1, 1);
  }
  return std::nullopt;
}

/// From [out, channel, window...] to [group, window..., channel, output].
Value by_group(Value weight, Extent groups) {
  weight = reshape(weight, joined({groups, weight.size(0) / groups}, part(weight.shape(), 1)));
  return move_axis(move_axis(weight, 2, -1), 1, -1);
}

Value for_all_rows(Value b, const Node& node) {
  return reshape(b, joined(Shape(node.shape.size() - 1, 1), b.shape()));
}

/// From [n, positions..., channels...].
Value as_map(Value result, const Node& node) {
  const Shape shape = joined(joined({node.shape[0]}, part(node.shape, 2)), {node.shape[1]});
  return move_axis(reshape(result, shape), -1, 1);
}

std::optional<Value> bfloat16_convolution(const Packer& packer, const Node& node, Value map,
                                          Value weight) {
  if (!packer.target.prefers_bfloat16_dots || map.dtype() != DType::F32 ||
      map.size(1) != weight.size(1))
    return std::nullopt;
  const Value narrow = before_widening(inside_of_zeros(map).value_or(map));
  weight = before_widening(weight);
  if (narrow.dtype() != DType::BF16 || weight.dtype() != DType::BF16) return std::nullopt;
  return word_convolution(packer, node, narrow, map, narrow.like({DType::BF16, 0}), weight);
}

/// `narrow` stands for what `map` has inside its zeros. The result is channels-last.
Value padded_like(Value map, Value narrow, Extent channels, Value fill) {
  Shape whole = map.shape();
  whole[1] = channels;
  const Shape before = inside_of_zeros(map) ? map.node().attribute("before") : Shape(map.rank(), 0);
  Shape after;
  for (int axis = 0; axis < map.rank(); ++axis)
    after.push_back(whole[axis] - before[axis] - narrow.size(axis));
  return channels_last(pad(narrow, before, after, fill));
}

/// `x` is channels-last.
Value depthwise(const Packer& packer, const Node& node, Value x, Value weight) {
  const int outer = x.rank() - 1;
  const Value left = windows_of(x, node, part(node.shape, 2), weight.shape());
  return as_map(packer.with_packed(Op::Depthwise, move_axis(left, outer, -1),
                                   for_all_rows(move_axis(weight, 0, -1), node), outer),
                node);
}

Extent gradient_parts(Value x, Value gradient, const Shape& weight) {
  const int64_t room =
      (x.numel() + gradient.numel()).hint() / kOperandsOverParts / numel(weight).hint();
  int64_t parts = 1;
  while (2 * parts <= std::min(room, kMostGradientParts) && x.size(0) % (2 * parts) == 0)
    parts *= 2;
  return parts;
}

}  // namespace

// Padding comes after the move, so that one pass over memory does both.
Value with_channels_at(Value x, int axis) {
  if (x.node().op != Op::Pad) return copy(move_axis(x, 1, axis));
  Node padded = x.node();
  for (Shape* list : {&padded.shape, &padded.attributes.front()}) {
    std::rotate(list->begin() + 1, list->begin() + 2, list->end() + axis + 1);
  }
  return x.graph().add(padded, {with_channels_at(x.operand(0), axis), x.operand(1)});
}

std::optional<Value> inside_of_zeros(Value map) {
  if (map.node().op != Op::Pad || map.operand(1).known() != 0.0) return std::nullopt;
  return map.operand(0);
}

bool is_depthwise(const Shape& weight, Extent channels) {
  return channels > 1 && weight[1] == 1 && weight[0] == channels;
}

bool suits_words(Value map, Value weight) {
  return map.size(1) == weight.size(1) || weight.size(1) % 4 == 0;
}

Value word_convolution(const Packer& packer, const Node& node, Value narrow, Value map, Value fill,
                       Value weight) {
  const DType dtype = narrow.dtype();
  weight = with_groups_joined(weight, map.size(1) / weight.size(1), packer.target);
  const Extent groups = map.size(1) / weight.size(1);
  Shape window = weight.shape();
  window[1] = round_up<Extent>(window[1], terms_per_word(dtype));
  const Value left = windows_of(padded_like(map, narrow, groups * window[1], fill), node,
                                part(node.shape, 2), window);
  const Value words = as_words(by_group(weight, groups), dtype);
  return as_map(packer.with_packed(Op::Contract, left, for_all_rows(words, node), map.rank()),
                node);
}

Value narrow_depthwise(const Packer& packer, const Node& node, Value narrow, Value map, Value fill,
                       Value weight) {
  return depthwise(packer, node, padded_like(map, narrow, map.size(1), fill), weight);
}

Value convolution(const Packer& packer, const Node& node, Value x, Value weight) {
  if (const auto result = quantized_convolution(packer, node, x, weight)) return *result;
  const Shape positions = part(node.shape, 2);
  const int outer = count(positions) + 1;
  if (const auto result = packer.is_invariant ? with_scaled_weights(node, x, weight) : std::nullopt)
    return *result;
  // The zeros between joined groups would carry a NaN from one to the next.
  if (!is_depthwise(weight.shape(), x.size(1)) && node.immediate != kDirect)
    weight = with_groups_joined(weight, x.size(1) / weight.size(1), packer.target);
  const Extent groups = x.size(1) / weight.size(1);
  const bool is_planar = stays_planar(x, node, weight.shape());
  if (const auto result = winograd_convolution(packer, node, x, weight, is_planar)) return *result;
  if (const auto result = is_planar ? std::nullopt : bfloat16_convolution(packer, node, x, weight))
    return *result;
  x = is_planar ? move_axis(x, 1, -1) : channels_last(x);
  weight = before_widening(weight);
  if (is_depthwise(weight.shape(), x.size(-1))) return depthwise(packer, node, x, weight);

  const Value left = windows_of(x, node, positions, weight.shape());
  Value result;
  if (is_planar) {
    result = packer.with_packed(Op::Contract, move_axis(left, -1, outer),
                                for_all_rows(move_axis(weight, 0, -1), node), outer);
  } else if (is_pointwise(weight.shape(), x.size(-1)) && !packer.is_invariant) {
    // The kernel packs a matrix that changes, while it is in cache.
    const Value matrix = transpose(reshape(weight, part(weight.shape(), 0, 2)));
    result = product(Op::Contract, left, for_all_rows(matrix, node), outer, matrix.size(1));
  } else {
    // The panels' width suits only so many outputs, unless they are many. This leaves a guard.
    smaller(ceil_div<Extent>(weight.size(0) / groups, kFewestColumns), kVectorsOfAnyWidth).fixed();
    Packer own = packer;
    if (is_pointwise(weight.shape(), x.size(-1)))
      own.original = transpose(reshape(weight, part(weight.shape(), 0, 2)));
    result = own.with_packed(Op::Contract, left, for_all_rows(by_group(weight, groups), node),
                             outer + 1);
  }
  return as_map(result, node);
}

// The taps and channels are the rows, and the sum runs over the batch and the positions.
Value correlation(const Packer& packer, const Node& node, Value x, Value gradient) {
  const Shape& weight = node.shape;
  const Shape positions = part(gradient.shape(), 2);
  const int space = count(positions);
  const Extent channels = x.size(1);
  const Extent groups = channels / weight[1];
  const Extent parts = gradient_parts(x, gradient, weight);
  const Extent depth = x.size(0) / parts * numel(positions);
  const bool is_planar = stays_planar(x, node, weight);
  x = is_planar ? move_axis(x, 1, -1) : channels_last(x);
  const Value right = channels_last(gradient);
  if (const auto result = is_planar ? std::nullopt : winograd_correlation(packer, node, x, right))
    return *result;

  Value left = windows_of(x, node, positions, weight);
  if (is_pointwise(weight, channels) &&
      channels.hint() >= std::min(kFewestColumns, weight[0].hint())) {
    // With the outputs as the rows, the result lies as the weight does.
    return reshape(sum(packer.matmul(transpose(reshape(right, {parts, depth, weight[0]})),
                                     reshape(left, {parts, depth, channels})),
                       {0}),
                   weight);
  }

  // [part, group, channel, window..., n, positions...]
  left = reshape(left, joined({parts, x.size(0) / parts}, part(left.shape(), 1)));
  const Axes axes = all_axes(left.rank());
  left = permute(left, joined(joined({0}, part(axes, space + 2)), part(axes, 1, space + 2)));
  left = move_axis(left, space + 2, 2);
  const Shape ones(space + 1, 1);
  Value result;
  if (is_depthwise(weight, channels)) {
    result =
        product(Op::Depthwise, move_axis(left, 1, -1),
                reshape(right, joined(joined({parts}, ones), {depth, groups})), space + 2, groups);
    result = move_axis(sum(result, {0}), -1, 0);
  } else {
    const Extent outputs = weight[0] / groups;
    const Value grouped = transpose(reshape(right, {parts, depth, groups, outputs}), 1, 2);
    result = product(Op::Contract, left,
                     reshape(grouped, joined(joined({parts, groups}, ones), {depth, outputs})),
                     space + 3, outputs);
    result = move_axis(sum(result, {0}), -1, 2);
  }
  return reshape(result, weight);
}

}  // namespace wick::packing
