// The CPU's own passes: packing, layout, and what later runs reuse.
#pragma once

#include "backend/backend.h"
#include "cpu/model/target.h"

namespace wick {

/// Turns matmuls and convolutions into contractions with a packed right-hand side. Convolutions
/// read and write channels-last, which `propagate_layout` then spreads through the network.
/// Products of dequantized integers become products of those integers.
Graph pack_contractions(const Graph& graph, const Target& target,
                        const StorageFacts& storages = {});

/// Computes each value in the order that its operands lie in memory, by moving permutations from
/// operands to results. They cancel against the next convolution's, or end at an output.
Graph propagate_layout(const Graph& graph);

/// Reduces in two steps where one would leave too few independent results to share among threads.
Graph split_reductions(const Graph& graph, int cores);

/// Decides what later runs reuse: packed operands and broadcast values, where they come only from
/// storages that the program does not write.
Graph keep_invariants(const Graph& graph, const std::vector<bool>& changing = {});

/// Copies the small parts of a value that are still to be read when it is written to, so that the
/// write can happen in place, and need not copy all of it.
Graph detach_readers(const Graph& graph);

/// Leaves an output in the private layout, if it may be and would otherwise be transposed on its
/// way out. A later program then finds saved activations channels-last.
Graph leave_transposed(Graph graph, const std::vector<bool>& may_be_private = {});

/// What follows the portable passes, in order.
std::vector<Pass> cpu_passes(const Target& target, const StorageFacts& storages = {});

/// Both lists, for a graph that does not come from the device.
std::vector<Pass> pipeline(const Target& target);
Graph optimize(Graph graph, const Target& target);

}  // namespace wick
