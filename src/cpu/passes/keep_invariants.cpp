#include <algorithm>

#include "cpu/passes/invariants.h"
#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

// Values for each channel are worth keeping. A larger one is likely to come from a fresh batch.
constexpr int64_t kLargestKeptBroadcast = 1 << 14;

/// Whether the node is computed from storages element by element, like a batch norm's scale. Sums
/// of integers count too, as they are those of quantized weights.
std::vector<bool> find_elementwise(const Graph& graph) {
  std::vector<bool> elementwise;
  for (const Node& node : graph.nodes) {
    const bool qualifies =
        traits_of(node.op).has(OpTraits::kElementwise) ||
        (node.op == Op::Reduce && node.arith == Arith::Add && !is_float(node.dtype));
    elementwise.push_back(qualifies &&
                          std::all_of(node.operands.begin(), node.operands.end(),
                                      [&](int operand) { return elementwise[operand]; }));
  }
  return elementwise;
}

}  // namespace

Graph keep_invariants(const Graph& graph, const std::vector<bool>& changing) {
  const std::vector<Recipe> recipes = find_recipes(graph, changing);
  const std::vector<bool> elementwise = find_elementwise(graph);
  std::vector<std::optional<Value>> kept(graph.nodes.size());
  return rewrite(graph, [&](Graph& into, int id, Values operands) {
    Node node = graph.nodes[id];
    if (node.op == Op::Keep && !recipes[id].is_possible()) {
      node.op = Op::Copy;
    } else if (recipes[id].is_worth_keeping() && node.op == Op::View && elementwise[id] &&
               (operands[0].node().op == Op::Arith || operands[0].node().op == Op::Reduce) &&
               node.view().broadcasts() && operands[0].numel().hint() <= kLargestKeptBroadcast) {
      std::optional<Value>& shared = kept[node.operands[0]];
      if (!shared) shared = keep(operands[0]);
      operands[0] = *shared;
    }
    return into.add(node, operands);
  });
}

}  // namespace wick
