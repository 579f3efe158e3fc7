#include <algorithm>
#include <set>

#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

using Storages = std::set<int64_t>;

/// The memory order of the operand that matters most: one that has every element to itself, and
/// among those a storage that is updated in place. Next comes one that this program computes, since
/// its producer chose that order for a reason.
Axes leading_order(const Values& operands, int rank, const Storages& overwritten) {
  Axes order = all_axes(rank);
  int best = 0;
  for (const Value operand : operands) {
    const View map = view_of(operand);
    if (operand.rank() != rank || map.broadcasts()) continue;
    const Node& source = source_of(operand).node();
    const bool is_given = source.op == Op::Input || source.op == Op::Result;
    const int weight = source.op == Op::Input && overwritten.contains(source.immediate) ? 3
                       : is_given                                                       ? 1
                                                                                        : 2;
    if (weight > best) order = map.memory_order();
    best = std::max(best, weight);
  }
  return order;
}

/// A gather's own axes may not move in the source at all, so only the innermost one is chosen.
Axes gather_order(Value source, int rank) {
  const View map = view_of(source);
  Axes order = all_axes(rank);
  std::stable_partition(order.begin(), order.end(),
                        [&](int64_t axis) { return map.strides[axis].hint() != 1; });
  return order;
}

/// The order of axes in which to compute the node.
Axes choose_order(const Node& node, const Values& operands, const Storages& overwritten) {
  const int rank = count(node.shape);
  switch (node.op) {
    case Op::Arith:
    case Op::Concat:
    case Op::Reduce:
    case Op::Scan:
    case Op::Pad:
      return leading_order(operands, rank, overwritten);
    case Op::Gather:
      return gather_order(operands[0], rank);
    default:
      return all_axes(rank);
  }
}

Value compute_in_order(Node node, Values operands, const Axes& order) {
  for (Value& operand : operands) {
    if (operand.rank() > 0)
      operand = permute(operand, joined(order, part(all_axes(operand.rank()), count(order))));
  }
  const Axes back = inverse(order);
  node.shape = permuted(node.shape, order);
  if (node.op == Op::Pad) {
    node.attributes[0] = permuted(node.attributes[0], order);
  } else if (!node.attributes.empty()) {
    for (Extent& axis : node.attributes[0]) axis = back[axis.fixed()];
  }
  return permute(operands[0].graph().add(node, operands), back);
}

/// An update addresses its base by position, so it can act on whatever the base is a view of.
Value update_in_place(const Node& node, const Values& operands) {
  const Value base = operands[0];
  const Value source = source_of(base);
  const View map = view_of(base);
  const bool rearranges =
      coincide(source.numel(), base.numel()) && map.permuted(map.memory_order()).is_contiguous();
  const std::optional<View> target = rearranges ? compose(node.view(), map) : std::nullopt;
  if (!target) return base.graph().add(node, operands);
  const auto combine = node.combines() ? std::optional(node.arith) : std::nullopt;
  return view(update(source, *target, operands[1], part(operands, 2), combine), map);
}

}  // namespace

Graph propagate_layout(const Graph& graph) {
  Storages overwritten;
  for (const Output& output : graph.outputs) overwritten.insert(output.storage);
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op == Op::View) return view(operands[0], node.view());
    if (node.op == Op::Update) return update_in_place(node, operands);
    const Axes order = choose_order(node, operands, overwritten);
    if (std::is_sorted(order.begin(), order.end())) return into.add(node, operands);
    return compute_in_order(node, operands, order);
  });
}

}  // namespace wick
