#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

/// The rows and columns, if the view transposes each of the matrices that make up its source.
Shape transposed_matrices(const View& map, Extent source_elements) {
  const View view = coalesced(map);
  if (view.rank() < 2 || view.rank() > 3 || view.offset != 0 ||
      numel(view.shape) != source_elements)
    return {};
  const Shape matrix = part(view.shape, -2);
  const Shape strides = {numel(matrix), 1, matrix[0]};
  return view.strides == part(strides, -view.rank()) ? matrix : Shape{};
}

}  // namespace

Graph leave_transposed(Graph graph, const std::vector<bool>& may_be_private) {
  for (Output& output : graph.outputs) {
    const Value value(&graph, output.node);
    if (output.storage < 0 || output.storage >= count(may_be_private) ||
        !may_be_private[output.storage] || value.node().op != Op::View)
      continue;
    // The user who transposes a tensor that exists wants the copy for its layout.
    if (value.operand(0).node().op == Op::Input) continue;
    output.transposed = transposed_matrices(value.node().view(), value.operand(0).numel());
    if (!output.transposed.empty()) output.node = value.operand(0).id();
  }
  return graph;
}

}  // namespace wick
