#include "cpu/passes/pipeline.h"

namespace wick {

std::vector<Pass> cpu_passes(const Target& target, const StorageFacts& storages) {
  return {
      {"pack_contractions",
       [=](const Graph& in) { return pack_contractions(in, target, storages); }},
      {"propagate_layout", propagate_layout},
      {"split_reductions", [=](const Graph& in) { return split_reductions(in, target.cores); }},
      {"simplify", simplify},
      {"keep_invariants", [=](const Graph& in) { return keep_invariants(in, storages.changing); }},
      {"detach_readers", detach_readers},
      {"leave_transposed",
       [=](const Graph& in) { return leave_transposed(in, storages.may_be_private); }},
  };
}

std::vector<Pass> pipeline(const Target& target) {
  return joined(portable_passes(), cpu_passes(target));
}

Graph optimize(Graph graph, const Target& target) {
  verify(graph);
  graph = run_passes(std::move(graph), pipeline(target));
  verify(graph);
  return graph;
}

}  // namespace wick
