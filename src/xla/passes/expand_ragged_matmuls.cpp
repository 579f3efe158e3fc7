#include "ir/build.h"
#include "xla/passes/pipeline.h"

namespace wick::xla {

Graph expand_ragged_matmuls(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op != Op::RaggedMatmul) return into.add(node, operands);
    const Value a = operands[0];
    const Extent matrices = operands[1].size(0);
    const Value all = matmul(broadcast(a, joined({matrices}, a.shape())), operands[1]);
    const Value is_past =
        reshape(operands[2], {matrices, 1, 1}) <= coordinate(into, all.shape(), 1);
    const Value own = minimum(sum(cast(is_past, DType::I64), {0}), scalar(into, matrices - 1));
    return reshape(sum(where(equal(coordinate(into, all.shape(), 0), own), all, 0), {0}),
                   node.shape);
  });
}

}  // namespace wick::xla
