#include "ir/build.h"
#include "passes/passes.h"

namespace wick {
namespace {

/// One of each run of `repeats` heads, if `x` merely repeats it.
std::optional<Value> distinct_heads(Value x, int64_t repeats) {
  if (x.node().op == Op::Arith && x.node().arith == Arith::Cast) {
    const std::optional<Value> narrow = distinct_heads(x.operand(0), repeats);
    return narrow ? cast(*narrow, x.dtype()) : narrow;
  }
  if (x.node().op != Op::View || x.size(1) % repeats != 0) return std::nullopt;
  const Shape heads = {x.size(0), x.size(1) / repeats};
  const Shape rest = part(x.shape(), 2);
  const Value runs = reshape(x, joined(joined(heads, {repeats}), rest));
  if (!coincide(view_of(runs).strides[2], 0)) return std::nullopt;
  return reshape(slice(runs, 2, 0, 1), joined(heads, rest));
}

}  // namespace

// The results lie alike for any way of grouping the heads.
Graph group_heads(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, int id, Values operands) {
    const Node& node = graph.nodes[id];
    const int64_t heads = node.op == Op::Attention ? operands[1].size(1).hint() : 0;
    for (int64_t repeats = heads; repeats > 1; --repeats) {
      if (heads % repeats != 0) continue;
      const std::optional<Value> key = distinct_heads(operands[1], repeats);
      const std::optional<Value> value = key ? distinct_heads(operands[2], repeats) : key;
      if (!value) continue;
      const Shape groups = {key->size(0), key->size(1), operands[0].size(2) * repeats};
      for (Value& operand : operands) {
        if (operand.rank() == 5)
          operand = reshape(operand, joined(groups, part(operand.shape(), 3)));
      }
      operands[1] = *key;
      operands[2] = *value;
      break;
    }
    return into.add(node, operands);
  });
}

}  // namespace wick
