// The passes that hold on any target. Each is one function from a graph to a better one.
#pragma once

#include "ir/graph.h"

namespace wick {

/// Drops what nothing needs, and renumbers the rest.
Graph remove_dead_code(const Graph& graph);

/// Folds views, scalars, empty tensors and exact identities, and shares equal nodes.
Graph simplify(const Graph& graph);

/// Where part of a value is changed in places and written back, changes those places of the value.
Graph narrow_updates(const Graph& graph);

/// Turns attention that was written as matmul, softmax, matmul into one kernel, where nothing else
/// needs its scores or weights.
Graph fuse_attention(const Graph& graph);

/// Where attention's keys and values repeat each head, lets groups of queries share the one.
Graph group_heads(const Graph& graph);

struct Pass {
  std::string_view name;
  std::function<Graph(const Graph&)> run;
};

/// What every graph goes through before a back end gets it, in order.
std::vector<Pass> portable_passes();

/// Takes the name and the text of each stage of a compilation. It may be empty.
using StageLog = std::function<void(std::string_view stage, const std::string& text)>;

Graph run_passes(Graph graph, const std::vector<Pass>& passes, const StageLog& log = {});

}  // namespace wick
