#include "passes/passes.h"

#include "support/error.h"

namespace wick {

std::vector<Pass> portable_passes() {
  return {
      {"simplify", simplify},
      {"narrow_updates", narrow_updates},
      {"fuse_attention", fuse_attention},
      {"group_heads", group_heads},
  };
}

Graph run_passes(Graph graph, const std::vector<Pass>& passes, const StageLog& log) {
  for (const Pass& pass : passes) {
    graph = pass.run(graph);
    if (log) log(pass.name, text(graph));
  }
  return graph;
}

}  // namespace wick
