#include "xla/passes/pipeline.h"

namespace wick::xla {

Graph fix_extents(const Graph& graph) {
  const auto fix = [](Shape& shape) {
    for (Extent& extent : shape) extent = extent.fixed();
  };
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    Node node = graph.nodes[id];
    fix(node.shape);
    for (Shape& attribute : node.attributes) fix(attribute);
    return into.add(std::move(node), operands);
  });
}

}  // namespace wick::xla
