// Decides which values are recomputed inside their users, and which get a nest of their own.
#pragma once

#include "ir/graph.h"

namespace wick {

enum class Placement : uint8_t {
  Dead,
  Inline,  // Part of its user's formula, unless that user needs it in memory.
  Spread,  // A concatenation whose pieces go straight into the one that it is a piece of, or a pad.
  Stored,  // Computed once. Merging nests may still keep it in registers.
};

/// By node. What only a Keep needs is dead, as it belongs to that node's recipe.
std::vector<Placement> place_nodes(const Graph& graph);

/// The part of `graph` that the Keep node `kept` needs, with that value as its one output.
Graph extract_recipe(const Graph& graph, int kept, int storage);

}  // namespace wick
