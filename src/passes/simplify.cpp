#include <algorithm>
#include <unordered_map>

#include "ir/build.h"
#include "passes/passes.h"

namespace wick {
namespace {

// A shorter one would not fill a vector.
constexpr int64_t kShortestHalf = 8;

bool is_empty(Value x) { return x.numel() == 0; }

/// No kernel is ever made for an empty tensor, as these rules leave none.
std::optional<Value> fold_empty(Graph& graph, const Node& node, const Values& operands) {
  if (node.op == Op::Library) return std::nullopt;
  if (numel(node.shape) == 0) return zeros(graph, node.shape, node.dtype);
  if (std::none_of(operands.begin(), operands.end(), is_empty)) return std::nullopt;
  switch (node.op) {
    case Op::Reduce:
      return full(graph, node.shape, identity_of(node.arith, node.dtype));
    case Op::Update:
      return operands[0];
    case Op::Pad:
      return broadcast(operands[1], node.shape);
    case Op::Concat: {
      Values pieces = operands;
      std::erase_if(pieces, is_empty);
      return concat(pieces, node.axes("axis")[0]);
    }
    default:
      return zeros(graph, node.shape, node.dtype);
  }
}

/// Only identities that hold for every NaN, infinity and signed zero: x + 0 is not one.
std::optional<Value> fold_identity(const Node& node, const Values& operands) {
  const auto is_one = [&](int position) { return operands[position].known() == 1.0; };
  switch (node.arith) {
    case Arith::Mul:
      if (is_one(0)) return operands[1];
      [[fallthrough]];
    case Arith::Div:
      if (is_one(1)) return operands[0];
      break;
    case Arith::Fma:
    case Arith::MulAdd:
      if (is_one(0) || is_one(1)) return operands[is_one(0) ? 1 : 0] + operands[2];
      break;
    case Arith::Select:
      if (const auto condition = operands[0].known()) return operands[*condition != 0 ? 1 : 2];
      break;
    case Arith::Cast:
      if (const Value x = operands[0]; x.known() && !is_half(node.dtype)) {
        const Literal literal{x.dtype(), x.node().immediate};
        if (!is_float(x.dtype())) return x.like(Literal::integer(node.dtype, literal.bits));
        if (is_float(node.dtype)) return x.like(Literal::real(node.dtype, literal.as_real()));
      }
      break;
    default:
      break;
  }
  return std::nullopt;
}

Value fold_arith(Graph& graph, Node node, Values operands) {
  const Shape shape = node.shape;
  for (Value& operand : operands) {
    if (operand.node().op == Op::View && operand.operand(0).rank() == 0)
      operand = operand.operand(0);
  }
  node.shape = broadcast_shape(operands);
  const std::optional<Value> simpler = fold_identity(node, operands);
  return broadcast(simpler ? *simpler : graph.add(node, operands), shape);
}

/// Of the plain writes to one element only the last shows, and kernels expect no others.
Value without_repeated_writes(View target, Value base, Value values) {
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target.strides[axis] != 0) continue;
    values = slice(values, axis, target.shape[axis] - 1, 1);
    target.shape[axis] = 1;
  }
  return update(base, target, values);
}

/// Two views of one source, either perhaps negated, side by side: the rotation of a rotary
/// embedding. As one view with an axis for the side, it needs no memory of its own.
std::optional<Value> fold_halves(const Node& node, Values halves) {
  if (count(halves) != 2 || halves[0].shape() != halves[1].shape() ||
      node.axes("axis")[0] != count(node.shape) - 1 || halves[0].size(-1).hint() < kShortestHalf) {
    return std::nullopt;
  }
  const auto is_negated = [](Value x) {
    return x.node().op == Op::Arith && x.node().arith == Arith::Neg;
  };
  const int negated = is_negated(halves[0]) ? 0 : is_negated(halves[1]) ? 1 : -1;
  if (negated >= 0) halves[negated] = halves[negated].operand(0);
  if (halves[0].node().op != Op::View || halves[1].node().op != Op::View ||
      halves[0].operand(0).id() != halves[1].operand(0).id()) {
    return std::nullopt;
  }
  View map = view_of(halves[0]);
  if (map.strides != view_of(halves[1]).strides) return std::nullopt;
  map.shape.insert(map.shape.end() - 1, 2);
  map.strides.insert(map.strides.end() - 1, view_of(halves[1]).offset - map.offset);
  Value both = view(halves[0].operand(0), map);
  if (negated >= 0)
    both = where(equal(coordinate(both.graph(), map.shape, -2), negated), -both, both);
  return reshape(both, node.shape);
}

Value fold(Graph& graph, const Node& node, const Values& operands) {
  if (const auto folded = fold_empty(graph, node, operands)) return *folded;
  if (node.op == Op::Copy && node.immediate != kStored && operands[0].node().op != Op::View)
    return operands[0];
  if (node.op == Op::View) return view(operands[0], node.view());
  if (const auto both = node.op == Op::Concat ? fold_halves(node, operands) : std::nullopt)
    return *both;
  if (node.op == Op::Update && !node.combines() && count(operands) == 2 && node.view().broadcasts())
    return without_repeated_writes(node.view(), operands[0], operands[1]);
  return node.op == Op::Arith ? fold_arith(graph, node, operands) : graph.add(node, operands);
}

Words key_of(const Node& node) {
  Words key = {static_cast<int64_t>(node.op), static_cast<int64_t>(node.dtype), node.immediate,
               static_cast<int64_t>(node.arith)};
  append_list(key, node.operands);
  for (const Shape& list : joined(node.attributes, {node.shape})) {
    key.push_back(count(list));
    for (const Extent& extent : list) append_list(key, extent.identity());
  }
  return key;
}

Graph share_equal_nodes(const Graph& graph) {
  std::unordered_map<Words, Value, WordsHash> seen;
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Value added = into.add(graph.nodes[id], operands);
    const auto [first, is_new] = seen.try_emplace(key_of(added.node()), added);
    if (!is_new) into.nodes.pop_back();
    return first->second;
  });
}

}  // namespace

Graph simplify(const Graph& graph) {
  return share_equal_nodes(rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    return fold(into, graph.nodes[id], operands);
  }));
}

}  // namespace wick
