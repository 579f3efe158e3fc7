// The passes that prepare a portable graph for the printer.
#pragma once

#include "passes/passes.h"

namespace wick::xla {

/// XLA compiles for one shape. This makes every extent a constant, which leaves a guard for it.
Graph fix_extents(const Graph& graph);

/// Writes attention and its gradient as matmuls and a softmax.
Graph expand_attention(const Graph& graph);

/// Multiplies all the rows with every matrix, and picks the products that are wanted.
Graph expand_ragged_matmuls(const Graph& graph);

/// A reduction of a formula over windows that overlap, such as the index of a max pool, becomes a
/// formula over one slice for each tap. The windows would otherwise be gathered.
Graph unroll_windows(const Graph& graph);

/// XLA copies a donated buffer unless its new contents are a formula in the buffer's own shape, and
/// nothing later reads the old ones. So an optimizer's formulas are made flat, and new moments are
/// stored before the weights use them.
Graph overwrite_in_place(const Graph& graph);

inline std::vector<Pass> xla_passes() {
  return {
      {"fix_extents", fix_extents},
      {"expand_attention", expand_attention},
      {"expand_ragged_matmuls", expand_ragged_matmuls},
      {"unroll_windows", unroll_windows},
      {"overwrite_in_place", overwrite_in_place},
      // With constants for extents, more views fold.
      {"simplify", simplify},
  };
}

}  // namespace wick::xla
