#include "ir/build.h"

#include <algorithm>

#include "support/error.h"

namespace wick {
namespace {

Value add(Op op, const Shape& shape, const Values& operands, std::vector<Shape> attributes = {},
          Arith arith = Arith::Add) {
  return operands[0].graph().add({.op = op,
                                  .dtype = operands[0].dtype(),
                                  .shape = shape,
                                  .attributes = std::move(attributes),
                                  .arith = arith},
                                 operands);
}

Value conversion(Arith arith, Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.graph().add({.op = Op::Arith, .dtype = dtype, .shape = x.shape(), .arith = arith}, {x});
}

}  // namespace

int64_t wrap_axis(int64_t axis, int rank) { return axis < 0 ? axis + std::max(rank, 1) : axis; }

Value Value::like(Literal literal) const { return constant(graph(), literal); }

Value Value::apply(Arith arith, Values operands) {
  const Shape shape = broadcast_shape(operands);
  for (Value& operand : operands) {
    if (operand.rank() > 0) operand = broadcast(operand, shape);
  }
  const DType dtype = is_comparison(arith) ? DType::Bool : operands.back().dtype();
  return operands[0].graph().add({.op = Op::Arith, .dtype = dtype, .shape = shape, .arith = arith},
                                 operands);
}

Value constant(Graph& graph, Literal literal) {
  const DType dtype = arithmetic_type(literal.dtype);
  return cast(graph.add({.op = Op::Constant, .dtype = dtype, .immediate = literal.bits}),
              literal.dtype);
}

Value full(Graph& graph, const Shape& shape, Literal literal) {
  return broadcast(constant(graph, literal), shape);
}

Value zeros(Graph& graph, const Shape& shape, DType dtype) {
  return full(graph, shape, {dtype, 0});
}

Value iota(Graph& graph, Extent length) {
  return graph.add({.op = Op::Iota, .dtype = DType::I64, .shape = {length}});
}

Value coordinate(Graph& graph, const Shape& shape, int64_t axis) {
  axis = wrap_axis(axis, count(shape));
  Shape along(shape.size(), 1);
  along[axis] = shape[axis];
  return reshape(iota(graph, shape[axis]), along);
}

Value scalar(Graph& graph, Extent extent, DType dtype) {
  if (extent < 0) return -scalar(graph, -extent, dtype);
  return cast(view(iota(graph, extent + 1), {{}, {}, extent}), dtype);
}

Value view(Value x, const View& map) {
  View folded = numel(map.shape) == 0 ? View::constant(map.shape) : map;
  for (int axis = 0; axis < map.rank(); ++axis) {
    if (map.shape[axis] == 1) folded.strides[axis] = 0;
  }
  while (x.node().op == Op::View && x.numel() != 0) {
    std::optional<View> composed = compose(folded, x.node().view());
    if (!composed) break;
    folded = std::move(*composed);
    x = x.operand(0);
  }
  if (coincide(folded.shape, x.shape()) && folded.is_contiguous()) return x;
  return add(Op::View, folded.shape, {x}, {folded.strides, {folded.offset}});
}

View view_of(Value x) {
  return x.node().op == Op::View ? x.node().view() : View::contiguous(x.shape());
}

Value source_of(Value x) { return x.node().op == Op::View ? x.operand(0) : x; }

Value without_repeats(Value x, int axes) {
  const View map = view_of(x);
  for (int axis = 0; axis < axes; ++axis) {
    if (map.strides[axis] == 0) x = slice(x, axis, 0, 1);
  }
  return x;
}

Value reshape(Value x, const Shape& shape) { return view(x, View::contiguous(shape)); }
Value flatten(Value x) { return reshape(x, {x.numel()}); }

Value broadcast(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = count(shape) - x.rank();
  if (added < 0) fail("cannot broadcast [", join(x.shape()), "] to [", join(shape), "]");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != 1 && x.size(axis) != shape[added + axis]) {
      fail("cannot broadcast [", join(x.shape()), "] to [", join(shape), "]");
    }
  }
  return view(x, {shape, joined(Shape(added), View::contiguous(x.shape()).strides), 0});
}

Shape broadcast_shape(const Values& values) {
  Shape shape;
  for (const Value value : values) {
    if (value.rank() > count(shape)) shape.insert(shape.begin(), value.rank() - count(shape), 1);
    for (int back = 1; back <= value.rank(); ++back) {
      if (Extent& extent = shape.end()[-back]; extent == 1) extent = value.size(-back);
    }
  }
  return shape;
}

Value permute(Value x, const Axes& order) {
  return view(x, View::contiguous(x.shape()).permuted(order));
}

Value transpose(Value x, int64_t a, int64_t b) {
  Axes order = all_axes(x.rank());
  std::swap(order[wrap_axis(a, x.rank())], order[wrap_axis(b, x.rank())]);
  return permute(x, order);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Axes order = all_axes(x.rank());
  order.erase(order.begin() + wrap_axis(from, x.rank()));
  order.insert(order.begin() + wrap_axis(to, x.rank()), wrap_axis(from, x.rank()));
  return permute(x, order);
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + wrap_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value slice(Value x, int64_t axis, Extent start, Extent length, Extent step) {
  axis = wrap_axis(axis, x.rank());
  View map = View::contiguous(x.shape());
  map.offset = start * map.strides[axis];
  map.shape[axis] = length;
  map.strides[axis] *= step;
  return view(x, map);
}

Value windows(Value x, int first, const Shape& positions, const Shape& window, const Shape& stride,
              const Shape& dilation) {
  View map = View::contiguous(x.shape());
  for (int i = 0; i < count(window); ++i) {
    map.shape.push_back(window[i]);
    map.strides.push_back(map.strides[first + i] * dilation[i]);
    map.shape[first + i] = positions[i];
    map.strides[first + i] *= stride[i];
  }
  return view(x, map);
}

Value cast(Value x, DType dtype) { return conversion(Arith::Cast, x, dtype); }
Value bitcast(Value x, DType dtype) { return conversion(Arith::Bitcast, x, dtype); }

Value gather(Value source, const Values& indices) {
  const Shape shape = part(source.shape(), 0, source.rank() - count(indices));
  Values operands = {source};
  for (const Value index : indices) operands.push_back(broadcast(index, shape));
  return add(Op::Gather, shape, operands);
}

Value pad(Value x, const Shape& before, const Shape& after, Value fill) {
  const int first = x.rank() - count(before);
  Shape shape = x.shape();
  Shape start(x.rank());
  for (int i = 0; i < count(before); ++i) {
    const int axis = first + i;
    shape[axis] += before[i] + after[i];
    start[axis] = std::max<Extent>(before[i], 0);
    const Extent dropped = std::max<Extent>(-before[i], 0);
    const Extent kept = x.size(axis) - dropped + std::min<Extent>(after[i], 0);
    x = slice(x, axis, dropped, std::max<Extent>(kept, 0));
  }
  if (shape == x.shape()) return x;
  return x.numel() == 0 ? broadcast(fill, shape) : add(Op::Pad, shape, {x, fill}, {start});
}

Value concat(const Values& pieces, int64_t axis) {
  axis = wrap_axis(axis, pieces[0].rank());
  Shape shape = pieces[0].shape();
  for (const Value piece : part(pieces, 1)) shape[axis] += piece.size(axis);
  return pieces.size() == 1 ? pieces[0] : add(Op::Concat, shape, pieces, {{axis}});
}

Value update(Value base, const View& target, Value values, const Values& indices,
             std::optional<Arith> combine) {
  const Shape shape = part(target.shape, 0, target.rank() - count(indices));
  Values operands = {base, broadcast(values, shape)};
  for (const Value index : indices) operands.push_back(broadcast(index, shape));
  return base.graph().add({.op = Op::Update,
                           .dtype = base.dtype(),
                           .shape = base.shape(),
                           .attributes = {target.shape, target.strides, {target.offset}},
                           .immediate = combine.has_value(),
                           .arith = combine.value_or(Arith::Add)},
                          operands);
}

Value reduce(Arith combine, Value x, const Axes& axes) {
  Shape shape = x.shape();
  Shape reduced;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto names_it = [&](int64_t named) { return wrap_axis(named, x.rank()) == axis; };
    if (shape[axis] == 1 || std::none_of(axes.begin(), axes.end(), names_it)) continue;
    shape[axis] = 1;
    reduced.emplace_back(axis);
  }
  return reduced.empty() ? x : add(Op::Reduce, shape, {x}, {reduced}, combine);
}

Value mean(Value x, const Axes& axes) {
  Extent terms = 1;
  for (const int64_t axis : axes) terms *= x.size(axis);
  return sum(x, axes) / scalar(x.graph(), terms, x.dtype());
}

Value scan(Arith combine, Value x, int64_t axis) {
  if (x.rank() == 0 || x.size(axis) == 1) return x;
  return add(Op::Scan, x.shape(), {x}, {{wrap_axis(axis, x.rank())}}, combine);
}

Value positions_of_lowest(Value keys, Extent how_many) {
  const Shape rows = part(keys.shape(), 0, -1);
  const Node sort{.op = Op::Sort, .dtype = DType::I64, .shape = {numel(rows), how_many}};
  return reshape(keys.graph().add(sort, {reshape(keys, {numel(rows), keys.size(-1)})}),
                 joined(rows, {how_many}));
}

Value matmul(Value a, Value b) {
  return add(Op::Matmul, joined(part(a.shape(), 0, -1), {b.size(-1)}), {a, b});
}

Value summed_products(Value a, Value b) {
  return reshape(sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2}),
                 joined(part(a.shape(), 0, -1), {b.size(-1)}));
}

Value ragged_matmul(Value a, Value b, Value ends) {
  return a.graph().add(
      {.op = Op::RaggedMatmul, .dtype = a.dtype(), .shape = {a.size(0), b.size(2)}}, {a, b, ends});
}

Value convolve(Value x, Value weight, const Shape& stride, const Shape& dilation) {
  Shape shape = {x.size(0), weight.size(0)};
  for (int i = 0; i < count(stride); ++i) {
    shape.push_back((x.size(2 + i) - dilation[i] * (weight.size(2 + i) - 1) - 1) / stride[i] + 1);
  }
  return add(Op::Convolution, shape, {x, weight}, {stride, dilation});
}

Value correlate(Value x, Value gradient, const Shape& shape, const Shape& stride,
                const Shape& dilation) {
  return add(Op::Correlation, shape, {x, gradient}, {stride, dilation});
}

Value copy(Value x) { return add(Op::Copy, x.shape(), {x}); }
Value stored_copy(Value x) {
  return x.graph().add(
      {.op = Op::Copy, .dtype = x.dtype(), .shape = x.shape(), .immediate = kStored}, {x});
}
Value keep(Value x) { return add(Op::Keep, x.shape(), {x}); }

void check(Value condition) {
  add(Op::Check, {}, {reshape(reduce(Arith::Min, condition, all_axes(condition.rank())), {})});
}

}  // namespace wick
