#include "passes/passes.h"

namespace wick {

std::vector<Pass> pipeline(const Target& target, const std::vector<bool>& changing) {
  return {
      {"simplify", simplify},
      {"fuse_attention", fuse_attention},
      {"pack_contractions",
       [=](const Graph& in) { return pack_contractions(in, target, changing); }},
      {"propagate_layout", propagate_layout},
      {"split_reductions", split_reductions},
      {"simplify", simplify},
      {"keep_invariants", [=](const Graph& in) { return keep_invariants(in, changing); }},
  };
}

Graph optimize(Graph graph, const Target& target, const PassObserver& observe,
               const std::vector<bool>& changing) {
  verify(graph);
  for (const Pass& pass : pipeline(target, changing)) {
    graph = pass.run(graph);
    if (observe) observe(pass.name, graph);
  }
  verify(graph);
  return graph;
}

}  // namespace wick
