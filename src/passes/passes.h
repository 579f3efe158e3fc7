// The graph passes. Each is one function from a graph to a better one; pipeline.cpp orders them.
#pragma once

#include "cpu/model/target.h"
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

/// Turns matmuls and convolutions into contractions with a packed right-hand side. Convolutions
/// read and write channels-last, which `propagate_layout` then spreads through the network.
Graph pack_contractions(const Graph& graph, const Target& target,
                        const std::vector<bool>& changing = {});

/// Computes each value in the order that its operands lie in memory, by moving permutations from
/// operands to results. They cancel against the next convolution's, or end at an output.
Graph propagate_layout(const Graph& graph);

/// Reduces in two steps where one would leave too few independent results to share among threads.
Graph split_reductions(const Graph& graph);

/// Decides what later runs reuse: packed operands and broadcast values, where they come only from
/// storages that the program does not write.
Graph keep_invariants(const Graph& graph, const std::vector<bool>& changing = {});

/// Copies the small parts of a value that are still to be read when it is written to, so that the
/// write can happen in place, and need not copy all of it.
Graph detach_readers(const Graph& graph);

/// Leaves an output in the private layout, if it may be and would otherwise be transposed on its
/// way out. A later program then finds saved activations channels-last.
Graph leave_transposed(Graph graph, const std::vector<bool>& may_be_private = {});

struct Pass {
  std::string_view name;
  std::function<Graph(const Graph&)> run;
};

/// What the trace knows of each storage. A list may end early, which means false.
struct StorageFacts {
  /// It has other contents in each run, so nothing is kept of it.
  std::vector<bool> changing;
  std::vector<bool> may_be_private;
};

/// The passes of `optimize`, in order.
std::vector<Pass> pipeline(const Target& target, const StorageFacts& storages = {});

/// Called with each pass's name and result.
using PassObserver = std::function<void(std::string_view, const Graph&)>;

Graph optimize(Graph graph, const Target& target, const PassObserver& observe = {},
               const StorageFacts& storages = {});

}  // namespace wick
