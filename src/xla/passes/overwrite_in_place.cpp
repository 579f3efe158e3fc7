#include <utility>

#include "ir/build.h"
#include "xla/passes/pipeline.h"

namespace wick::xla {
namespace {

/// What the users of a node have been found to be.
struct Fate {
  bool overwrites = false;
  bool feeds_update = false;
  bool feeds_other = false;

  bool is_update() const { return (overwrites || feeds_update) && !feeds_other; }
};

std::vector<Fate> fates_of(const Graph& graph) {
  std::vector<Fate> fates(graph.nodes.size());
  for (const Output& output : graph.outputs) fates[output.node].overwrites |= output.existing;
  const std::vector<bool> live = graph.live();
  for (int id = count(graph.nodes) - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const bool is_update = graph.nodes[id].op == Op::Arith && fates[id].is_update();
    for (const int operand : graph.nodes[id].operands)
      (is_update ? fates[operand].feeds_update : fates[operand].feeds_other) = true;
  }
  return fates;
}

}  // namespace

Graph overwrite_in_place(const Graph& graph) {
  const std::vector<Fate> fates = fates_of(graph);
  return rewrite(graph, [&](Graph& into, int id, Values operands) {
    Node node = graph.nodes[id];
    if (node.op != Op::Arith || node.shape.empty() || !fates[id].is_update())
      return into.add(node, operands);
    for (Value& operand : operands) operand = operand.rank() > 0 ? flatten(operand) : operand;
    const Shape shape = std::exchange(node.shape, {numel(node.shape)});
    const Value flat = into.add(node, operands);
    return reshape(fates[id].overwrites && fates[id].feeds_update ? stored_copy(flat) : flat,
                   shape);
  });
}

}  // namespace wick::xla
