#include "lower/aten/resampling.h"

#include <algorithm>

namespace wick {
namespace {

// Up to this many taps are written out, and so fuse with their neighbours. More are a loop.
constexpr int kMostUnrolledTaps = 5;
// Fewer channels than this do not fill a vector.
constexpr int kFewestInnerChannels = 8;

/// `terms(first, length)` gives that run of the taps, along `axis`.
template <typename Terms>
Value sum_of_taps(Extent taps, int64_t axis, const Terms& terms) {
  if (taps.hint() > kMostUnrolledTaps || !is_steady(taps)) return sum(terms(0, taps), {axis});
  Value total = terms(0, 1);
  for (int tap = 1; tap < taps.fixed(); ++tap) total = total + terms(tap, 1);
  return total;
}

}  // namespace

Value resample(Value x, int64_t axis, const Taps& taps) {
  axis = wrap_axis(axis, x.rank());
  const Shape table = taps.index.shape();
  const Shape leading = part(x.shape(), 0, axis);
  const Shape trailing = part(x.shape(), axis + 1);
  const Shape shape = joined(joined(leading, {table[1]}), trailing);
  const Value index = tabulated(taps.index);
  const Value weight = taps.weight ? tabulated(broadcast(*taps.weight, table)) : absent();
  const auto terms = [&](Extent first, Extent length) {
    const auto rows = [&](Value all) {
      return reshape(slice(all, 0, first, length),
                     joined({length, table[1]}, Shape(trailing.size(), 1)));
    };
    const Value taken = take_along(unsqueeze(x, axis), axis + 1, rows(index),
                                   joined(joined(leading, {length, table[1]}), trailing));
    return taps.weight ? taken * rows(weight) : taken;
  };
  return reshape(sum_of_taps(table[0], axis, terms), shape);
}

Taps transposed(const Taps& taps, Extent length, Extent most_readers) {
  Graph& graph = taps.index.graph();
  const Shape table = taps.index.shape();
  const Value nobody = scalar(graph, table[1]);
  const Value first = put_along(broadcast(nobody, {length}), 0, flatten(taps.index),
                                flatten(broadcast(iota(graph, table[1]), table)), Arith::Min);
  const Shape shape = {most_readers, length};
  const Value reader = first + coordinate(graph, shape, 0);
  const auto of_reader = [&](Value all) {
    return take_from_plane(broadcast(all, table), 1, reader);
  };
  const Value reads = equal(of_reader(taps.index), iota(graph, length));
  const Value index = where(reshape(reduce(Arith::Max, reads, {0}), shape), reader, -1);
  if (!taps.weight) return {index, {}};
  return {index, reshape(sum(where(reads, of_reader(*taps.weight), 0), {0}), shape)};
}

Value cubic_weight(Value distance) {
  constexpr double kSlope = -0.75;  // At distance 1.
  const Value near = ((kSlope + 2) * distance - (kSlope + 3)) * distance * distance + 1;
  return where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * kSlope);
}

Value repeated(Value x, const Shape& factors) {
  const int space = count(factors);
  const int first = x.rank() - space;
  // Merging axes fixes their order in memory, so it should be the neighbours' order.
  const bool moves_channels = has_channels_inner(x, space);
  if (moves_channels) x = move_axis(x, first - 1, -1);
  Shape shape = x.shape();
  View map = View::contiguous(shape);
  for (int i = space - 1; i >= 0; --i) {
    const int axis = first - moves_channels + i;
    shape[axis] *= factors[i];
    map.shape.insert(map.shape.begin() + axis + 1, factors[i]);
    map.strides.insert(map.strides.begin() + axis + 1, 0);
  }
  x = reshape(view(x, map), shape);
  return moves_channels ? move_axis(x, -1, first - 1) : x;
}

Value block_sums(Value x, const Shape& factors) {
  for (int i = 0; i < count(factors); ++i) {
    const int axis = x.rank() - count(factors) + i;
    const Value blocks =
        windows(x, axis, {x.size(axis) / factors[i]}, {factors[i]}, {factors[i]}, {1});
    x = reshape(
        sum_of_taps(factors[i], x.rank(),
                    [&](Extent first, Extent length) { return slice(blocks, -1, first, length); }),
        part(blocks.shape(), 0, -1));
  }
  return x;
}

Value as_plane(Value x, int space) {
  return reshape(x, joined(part(x.shape(), 0, -space), {numel(part(x.shape(), -space))}));
}

Value take_from_plane(Value x, int space, Value positions) {
  const Shape leading = part(x.shape(), 0, -space);
  const Value plane = as_plane(x, space);
  const Value source =
      reshape(plane, joined(joined(leading, Shape(positions.rank() - 1, 1)), {plane.size(-1)}));
  return take_along(source, source.rank() - 1, positions, joined(leading, positions.shape()));
}

Value tabulated(Value x) {
  // A pad always reaches memory.
  return slice(pad(x, {0}, {1}, number_like(x, 0)), -1, 0, x.size(-1));
}

bool has_channels_inner(Value x, int space) {
  const int axis = x.rank() - space - 1;
  if (axis < 0 || x.size(axis).hint() < kFewestInnerChannels) return false;
  // An elementwise result is laid out like its operand.
  while (x.node().op == Op::Arith && x.operand(0).rank() > 0) x = x.operand(0);
  const auto convolves = [](const Node& node) {
    return node.origin.starts_with("aten::convolution");
  };
  return view_of(x).strides[axis].hint() == 1 ||
         std::any_of(x.graph().nodes.rbegin(), x.graph().nodes.rend(), convolves);
}

}  // namespace wick
