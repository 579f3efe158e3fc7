#include "passes/passes.h"

namespace wick {

std::vector<Pass> pipeline(const Target& target, const StorageFacts& storages) {
  return {
      {"simplify", simplify},
      {"narrow_updates", narrow_updates},
      {"fuse_attention", fuse_attention},
      {"pack_contractions",
       [=](const Graph& in) { return pack_contractions(in, target, storages.changing); }},
      {"propagate_layout", propagate_layout},
      {"split_reductions", split_reductions},
      {"simplify", simplify},
      {"keep_invariants", [=](const Graph& in) { return keep_invariants(in, storages.changing); }},
      {"detach_readers", detach_readers},
      {"leave_transposed",
       [=](const Graph& in) { return leave_transposed(in, storages.may_be_private); }},
  };
}

Graph optimize(Graph graph, const Target& target, const PassObserver& observe,
               const StorageFacts& storages) {
  verify(graph);
  for (const Pass& pass : pipeline(target, storages)) {
    graph = pass.run(graph);
    if (observe) observe(pass.name, graph);
  }
  verify(graph);
  return graph;
}

}  // namespace wick
