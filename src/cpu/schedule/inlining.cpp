#include "cpu/schedule/inlining.h"

#include <algorithm>
#include <map>

#include "ir/loop.h"

namespace wick {
namespace {

// Bounds a formula's size, and with it the depth of every recursion over one.
constexpr int kLargestFormula = 64;
// Arithmetic on scalars and coordinates up to this size is cheaper to repeat than to load.
constexpr int kLargestRepeatedFormula = 24;
// So is this much on one operand, if the result would not stay in the first cache.
constexpr int kMostRepeatedSteps = 2;
constexpr int64_t kFewestRepeatedElements = 1 << 14;
// A gather of rows that visits each so often, as a graph's edges visit its nodes, is cheaper to
// repeat than its result is to store.
constexpr int kFewestVisits = 4;
// Bounds the recursion over concatenations of concatenations.
constexpr int kDeepestSpread = 16;

bool repeats_elements(const Graph& graph, const Node& node) {
  return node.op == Op::View &&
         numel(node.shape).hint() > numel(graph.nodes[node.operands[0]].shape).hint();
}

bool revisits_source(const Graph& graph, const Node& node) {
  if (node.op != Op::Gather) return false;
  const Node* source = &graph.nodes[node.operands[0]];
  while (source->op == Op::View) source = &graph.nodes[source->operands[0]];
  return numel(node.shape).hint() >= kFewestVisits * numel(source->shape).hint();
}

/// How many times each element is asked for, where more than once counts as 2.
std::vector<int> count_demands(const Graph& graph) {
  std::vector<int> demands(graph.nodes.size());
  const auto demand = [&](int id, int times) { demands[id] = std::min(demands[id] + times, 2); };
  for (const Output& output : graph.outputs) demand(output.node, 1);
  for (int id = count(graph.nodes) - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (node.is_effect()) demand(id, 1);
    if (demands[id] == 0 || node.op == Op::Keep) continue;
    const auto end = node.op == Op::Loop ? node.operands.begin() + LoopParts(node).tensors()
                                         : node.operands.end();
    for (auto operand = node.operands.begin(); operand != end; ++operand) {
      if (node.op == Op::Arith && std::find(node.operands.begin(), operand, *operand) != operand)
        continue;
      const Shape& source = graph.nodes[*operand].shape;
      if (node.op == Op::View) {
        demand(*operand, repeats_elements(graph, node) ? 2 : demands[id]);
      } else {
        const bool is_broadcast =
            (node.op == Op::Arith || node.op == Op::Pad) && source.empty() && !node.shape.empty();
        demand(*operand, is_broadcast ? 2 : 1);
      }
    }
  }
  return demands;
}

/// What an inline formula takes each time that it is used.
struct Repeat {
  int streams = 0;  // Its operands of full size.
  int steps = 0;

  /// No dearer than loading its result would be, as a norm's (x - mean) * rstd is.
  bool is_cheap() const { return streams <= 1 && steps <= kMostRepeatedSteps; }
};

Repeat cost_of_repeating(const Graph& graph, const Node& node, const std::vector<Repeat>& known) {
  if (node.shape.empty() || repeats_elements(graph, node)) return {};
  if (node.op == Op::View) return known[node.operands[0]];
  if (revisits_source(graph, node) && std::ranges::all_of(part(node.operands, 1), [&](int index) {
        return known[index].streams == 0;
      }))
    return {.streams = 1, .steps = kMostRepeatedSteps};
  const bool is_quick = node.op == Op::Arith && node.arith <= Arith::Max &&
                        node.arith != Arith::Div && node.arith != Arith::Rem;
  Repeat cost{.steps = is_quick ? 1 : kMostRepeatedSteps + 1};
  for (const int operand : node.operands) {
    cost.streams = std::min(cost.streams + known[operand].streams, 2);
    cost.steps = std::min(cost.steps + known[operand].steps, kMostRepeatedSteps + 1);
  }
  return cost;
}

/// By node: whether a view repeats its elements.
std::vector<bool> find_broadcasts(const Graph& graph) {
  std::vector<bool> is_broadcast(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (repeats_elements(graph, node)) is_broadcast[node.operands[0]] = true;
  }
  return is_broadcast;
}

}  // namespace

std::vector<Placement> place_nodes(const Graph& graph) {
  const std::vector<int> demands = count_demands(graph);
  const std::vector<bool> is_broadcast = find_broadcasts(graph);
  std::vector<Placement> placements(graph.nodes.size(), Placement::Dead);
  std::vector<int> sizes(graph.nodes.size());
  std::vector<int> depths(graph.nodes.size());
  std::vector<bool> touches_memory(graph.nodes.size());
  std::vector<Repeat> repeats(graph.nodes.size());
  for (int id = 0; id < count(graph.nodes); ++id) {
    if (demands[id] == 0) continue;
    const Node& node = graph.nodes[id];
    sizes[id] = 1;
    for (const int operand : node.operands) {
      sizes[id] += sizes[operand];
      touches_memory[id] = touches_memory[id] || touches_memory[operand];
    }
    repeats[id] = cost_of_repeating(graph, node, repeats);
    const bool is_free = node.op == Op::View ||
                         (!touches_memory[id] && sizes[id] <= kLargestRepeatedFormula) ||
                         (repeats[id].is_cheap() &&
                          numel(node.shape).hint() >= kFewestRepeatedElements && !is_broadcast[id]);
    const bool is_inline =
        node.is_inlinable() && sizes[id] <= kLargestFormula && (is_free || demands[id] == 1);
    placements[id] = is_inline ? Placement::Inline : Placement::Stored;
    if (!is_inline) {
      sizes[id] = 1;
      touches_memory[id] = true;
      repeats[id] = {.streams = !node.shape.empty()};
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
    if (node.op == Op::Keep) {
      node.op = Op::Copy;
      node.operands.resize(1);
    }
    Values operands;
    for (const int operand : node.operands) operands.push_back(extract(operand));
    return copies[id] = recipe.add(std::move(node), operands);
  };
  const int result = extract(kept).id();
  recipe.outputs.push_back({storage, result});
  return recipe;
}

}  // namespace wick
