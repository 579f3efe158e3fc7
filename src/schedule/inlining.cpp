#include "schedule/inlining.h"

#include <algorithm>
#include <map>

namespace wick {
namespace {

// Bounds a formula's size, and with it the depth of every recursion over one.
constexpr int kLargestFormula = 64;
// Arithmetic on scalars and coordinates up to this size is cheaper to repeat than to load.
constexpr int kLargestRepeatedFormula = 24;
// Bounds the recursion over concatenations of concatenations.
constexpr int kDeepestSpread = 16;

bool is_inlinable(Op op) { return (op >= Op::Parameter && op <= Op::Gather) || op == Op::Copy; }

/// How many times each element is asked for, where more than once counts as 2.
std::vector<int> count_demands(const Graph& graph) {
  std::vector<int> demands(graph.nodes.size());
  const auto demand = [&](int id, int times) { demands[id] = std::min(demands[id] + times, 2); };
  for (const Output& output : graph.outputs) demand(output.node, 1);
  for (int id = count(graph.nodes) - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (node.is_effect()) demand(id, 1);
    if (demands[id] == 0 || node.op == Op::Keep) continue;
    for (auto operand = node.operands.begin(); operand != node.operands.end(); ++operand) {
      if (node.op == Op::Arith && std::find(node.operands.begin(), operand, *operand) != operand)
        continue;
      const Shape& source = graph.nodes[*operand].shape;
      if (node.op == Op::View) {
        demand(*operand, numel(node.shape) > numel(source) ? 2 : demands[id]);
      } else {
        const bool is_broadcast =
            (node.op == Op::Arith || node.op == Op::Pad) && source.empty() && !node.shape.empty();
        demand(*operand, is_broadcast ? 2 : 1);
      }
    }
  }
  return demands;
}

}  // namespace

std::vector<Placement> place_nodes(const Graph& graph) {
  const std::vector<int> demands = count_demands(graph);
  std::vector<Placement> placements(graph.nodes.size(), Placement::Dead);
  std::vector<int> sizes(graph.nodes.size());
  std::vector<int> depths(graph.nodes.size());
  std::vector<bool> touches_memory(graph.nodes.size());
  for (int id = 0; id < count(graph.nodes); ++id) {
    if (demands[id] == 0) continue;
    const Node& node = graph.nodes[id];
    sizes[id] = 1;
    for (const int operand : node.operands) {
      sizes[id] += sizes[operand];
      touches_memory[id] = touches_memory[id] || touches_memory[operand];
    }
    const bool is_free =
        node.op == Op::View || (!touches_memory[id] && sizes[id] <= kLargestRepeatedFormula);
    const bool is_inline =
        is_inlinable(node.op) && sizes[id] <= kLargestFormula && (is_free || demands[id] == 1);
    placements[id] = is_inline ? Placement::Inline : Placement::Stored;
    if (!is_inline) {
      sizes[id] = 1;
      touches_memory[id] = true;
    }
    if (node.op != Op::Concat && node.op != Op::Pad) continue;
    for (const int piece : node.operands) {
      if (graph.nodes[piece].op == Op::Concat && demands[piece] == 1 &&
          depths[piece] < kDeepestSpread) {
        placements[piece] = Placement::Spread;
        depths[id] = std::max(depths[id], depths[piece] + 1);
      }
    }
  }
  return placements;
}

Graph extract_recipe(const Graph& graph, int kept, int storage) {
  Graph recipe;
  std::map<int, Value> copies;
  const std::function<Value(int)> extract = [&](int id) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    Node node = graph.nodes[id];
    Values operands;
    for (const int operand : node.operands) operands.push_back(extract(operand));
    if (node.op == Op::Keep) node.op = Op::Copy;
    return copies[id] = recipe.add(std::move(node), operands);
  };
  const int result = extract(kept).id();
  recipe.outputs.push_back({storage, result});
  return recipe;
}

}  // namespace wick
