// Primitives whose elements each come from one place in each operand.

#include <algorithm>

#include "xla/hlo/arithmetic.h"
#include "xla/hlo/operations.h"
#include "xla/hlo/primitives.h"

namespace wick::xla {
namespace {

/// XLA drops the addition of a zero, which clears a negative one, merges added constants, and
/// multiplies by the reciprocal of a constant divisor. So it must not know those numbers.
Tensor hidden_if_constant(const Tensor& x, Arith user, int position) {
  const bool is_misused = user == Arith::Add || user == Arith::Sub ||
                          (user == Arith::Div && position == 1) ||
                          (user == Arith::MulAdd && position == 2);
  return is_misused && x.is_constant && is_float(x.dtype) && x.numel() == 1 ? barrier(x) : x;
}

}  // namespace

Strided print_arith(const Node& node, const Strideds& operands) {
  // Along an axis on which every operand repeats, so does the result.
  Shape distinct = node.shape;
  for (int axis = 0; axis < count(distinct); ++axis) {
    const auto moves = [&](const Strided& x) { return x.map.rank() > 0 && x.moves_along(axis); };
    if (std::ranges::none_of(operands, moves)) distinct[axis] = smaller(distinct[axis], 1);
  }
  Axes order = common_order(operands);
  if (order.empty()) order = all_axes(count(distinct));
  Tensors tensors;
  for (Strided x : operands) {
    if (x.map.rank() == 0) x.map.strides.resize(distinct.size());
    x.map.shape = distinct;
    x.source = hidden_if_constant(x.source, node.arith, count(tensors));
    tensors.push_back(x.tensor(order));
  }
  Strided result = Strided::of(node.arith == Arith::Cast      ? convert(tensors[0], node.dtype)
                               : node.arith == Arith::Bitcast ? bitcast(tensors[0], node.dtype)
                                                              : elementwise(node.arith, tensors),
                               distinct, order);
  result.map.shape = node.shape;
  return result;
}

Strided print_copy(const Node& node, const Strided& x) {
  if (node.immediate != kStored) return x;
  const Axes order = x.map.memory_order();
  return Strided::of(barrier(x.tensor(order)), node.shape, order);
}

Strided print_pad(const Node& node, const Strideds& operands) {
  const Axes order = operands[0].map.memory_order();
  return Strided::of(
      pad(operands[0].tensor(order), operands[1].tensor(), permuted(node.axes("before"), order),
          permuted(hints_of(node.shape), order)),
      node.shape, order);
}

Strided print_concat(const Node& node, const Strideds& operands) {
  const Axes order = common_order(operands);
  Tensors pieces;
  for (const Strided& piece : operands) pieces.push_back(piece.tensor(order));
  return Strided::of(concat(pieces, inverse(order)[node.axes("axis")[0]]), node.shape, order);
}

}  // namespace wick::xla
