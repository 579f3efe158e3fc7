#include <algorithm>

#include "cpu/passes/invariants.h"
#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

// Values for each channel are worth keeping. A larger one is likely to come from a fresh batch.
constexpr int64_t kLargestKeptBroadcast = 1 << 14;

/// Whether the node is computed from storages element by element, like a batch norm's scale.
std::vector<bool> find_elementwise(const Graph& graph) {
  std::vector<bool> elementwise;
  for (const Node& node : graph.nodes) {
    elementwise.push_back(traits_of(node.op).has(OpTraits::kElementwise) &&
                          std::all_of(node.operands.begin(), node.operands.end(),
                                      [&](int operand) { return elementwise[operand]; }));
  }
  return elementwise;
}

/// As quantized weights are, to make up for the activations' zero point.
bool sums_stored_bytes(const Graph& graph, const Node& node) {
  if (node.op != Op::Reduce || node.arith != Arith::Add || is_float(node.dtype)) return false;
  const Node* source = &graph.nodes[node.operands[0]];
  while (source->op == Op::View || (source->op == Op::Arith && source->arith == Arith::Cast))
    source = &graph.nodes[source->operands[0]];
  return source->op == Op::Input && source->dtype == DType::I8;
}

}  // namespace

Graph keep_invariants(const Graph& graph, const std::vector<bool>& changing) {
  const std::vector<Recipe> recipes = find_recipes(graph, changing);
  const std::vector<bool> elementwise = find_elementwise(graph);
  std::vector<std::optional<Value>> kept(graph.nodes.size());
  return rewrite(graph, [&](Graph& into, int id, Values operands) {
    Node node = graph.nodes[id];
    if (recipes[id].is_worth_keeping() && sums_stored_bytes(graph, node))
      return keep(into.add(node, operands));
    if (node.op == Op::Keep && !recipes[id].is_possible()) {
      node.op = Op::Copy;
      operands.resize(1);
    } else if (recipes[id].is_worth_keeping() && node.op == Op::View && elementwise[id] &&
               operands[0].node().op == Op::Arith && node.view().broadcasts() &&
               operands[0].numel().hint() <= kLargestKeptBroadcast) {
      std::optional<Value>& shared = kept[node.operands[0]];
      if (!shared) shared = keep(operands[0]);
      operands[0] = *shared;
    }
    return into.add(node, operands);
  });
}

}  // namespace wick
