#include "lower/trial.h"

#include "lower/call.h"

namespace wick {
namespace {

double operations_of(const Graph& graph, const Node& node) {
  if (node.op == Op::Attention || node.op == Op::AttentionGradient) {
    return 4 * static_cast<double>(numel(node.shape).hint()) *
           static_cast<double>(graph.nodes[node.operands[1]].shape[2].hint());
  }
  if (node.op == Op::Loop) {
    return 2 * static_cast<double>(numel(part(node.shape, 0, 2)).hint()) *
           static_cast<double>(numel(graph.nodes[node.operands[0]].shape).hint());
  }
  if (!is_contraction(node.op)) return 0;
  const Shape& right = graph.nodes[node.operands[1]].shape;
  const Extent depth = node.op == Op::Matmul || node.op == Op::RaggedMatmul
                           ? right.end()[-2]
                           : numel(right) / right[node.op == Op::Correlation];
  return 2 * static_cast<double>(numel(node.shape).hint()) * static_cast<double>(depth.hint());
}

}  // namespace

std::optional<Trial> try_lowering(const Trace& trace) {
  Graph graph;
  const Shape extents(trace.extents().begin(), trace.extents().end());
  Storages storages(graph, trace, extents);
  const Instruction instruction = trace.decode(0);
  Trial trial;
  try {
    Call call(storages, instruction);
    for (const Value value : instruction.op->lowering(call)) {
      std::optional<Trial::Result>& result = trial.results.emplace_back();
      if (value.id() >= 0) result = {value.dtype(), value.shape()};
    }
  } catch (const NotLowered&) {
    return std::nullopt;
  }
  verify(graph);
  for (const Node& node : graph.nodes) {
    trial.may_fail |= node.is_effect();
    trial.operations += operations_of(graph, node);
  }
  return trial;
}

}  // namespace wick
