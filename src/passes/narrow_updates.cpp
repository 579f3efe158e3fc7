// An operator that changes a few elements of a view is lowered as a new value for the whole view,
// which is then written back. Functionalization does the same, once for each level of views.

#include <algorithm>

#include "ir/build.h"
#include "passes/passes.h"

namespace wick {
namespace {

// Bounds the search, which keeps the pass linear. One operator makes at most three updates.
constexpr int kLongestChain = 8;

/// Whether every position of `part` is surely one of `whole`.
bool contains(View whole, const View& part) {
  whole = coalesced(whole.permuted(whole.memory_order()));
  if (whole.broadcasts()) return false;
  // As in `compose`: no coordinate may leave its range.
  Shape room = whole.shape;
  const auto take = [&](Extent distance, Extent times) {
    if (!is_surely_less(-1, distance)) return false;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (!is_surely_less(0, whole.strides[axis])) return false;
      room[axis] = room[axis] - distance / whole.strides[axis] * times;
      distance = distance % whole.strides[axis];
    }
    return coincide(distance, 0);
  };
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (!take(part.strides[axis], part.shape[axis] - 1)) return false;
  }
  return take(part.offset - whole.offset, 1) &&
         std::ranges::all_of(room, [](const Extent& left) { return is_surely_less(0, left); });
}

bool is_view(Value x, Value source, const View& map) {
  return source_of(x).id() == source_of(source).id() && coincide(x.shape(), map.shape) &&
         (source.node().op != Op::View || view_of(source).is_contiguous()) &&
         same_positions(view_of(x), map);
}

/// The updates that lead to `x`, last first, back to a value that `is_start`, if there is one.
template <typename IsStart>
std::optional<Values> updates_since(Value x, const IsStart& is_start) {
  Values updates;
  for (; !is_start(x); x = x.operand(0)) {
    if (x.node().op != Op::Update || count(updates) == kLongestChain) return std::nullopt;
    updates.push_back(x);
  }
  return updates;
}

/// The values are the target's own in a version of `base` that differs from it nowhere else.
std::optional<Value> as_later_version(Value base, const View& target, Value values) {
  const Value version = source_of(values);
  const auto updates = updates_since(version, [&](Value x) { return x.id() == base.id(); });
  const auto is_inside = [&](Value each) { return contains(target, each.node().view()); };
  if (!updates || !is_view(values, version, target) || !std::ranges::all_of(*updates, is_inside))
    return std::nullopt;
  return version;
}

/// The values are the target's old ones, with some updates, which can go straight to `base`.
std::optional<Value> with_updates_passed_on(Value base, const View& target, Value values) {
  const auto updates = updates_since(values, [&](Value x) { return is_view(x, base, target); });
  if (!updates || target.broadcasts()) return std::nullopt;
  for (auto each = updates->rbegin(); each != updates->rend(); ++each) {
    Node node = each->node();
    const std::optional<View> composed = compose(node.view(), target);
    if (!composed) return std::nullopt;
    Values operands = {base};
    for (int i = 1; i < count(node.operands); ++i) operands.push_back(each->operand(i));
    node.shape = base.shape();
    node.attributes = {composed->shape, composed->strides, {composed->offset}};
    base = base.graph().add(std::move(node), operands);
  }
  return base;
}

}  // namespace

Graph narrow_updates(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op == Op::Update && !node.combines() && count(operands) == 2) {
      for (const auto narrow : {as_later_version, with_updates_passed_on}) {
        if (const auto result = narrow(operands[0], node.view(), operands[1])) return *result;
      }
    }
    return into.add(node, operands);
  });
}

}  // namespace wick
