// The memory plan: a place for every temporary, in one arena or in an output that is written later.
// A training step's activations can thus lie where its gradients will.
#pragma once

#include <cstdint>
#include <vector>

#include "support/words.h"

namespace wick {

struct Lifetime {
  int64_t bytes = 0;
  int first = -1;  // Steps, both included. A buffer that no step uses has none.
  int last = -1;
  /// An output has memory of its own, for the whole run.
  bool is_output = false;
};

struct ArenaPlan {
  Words offsets;
  /// The output whose memory a temporary borrows, or -1 if it has an offset.
  std::vector<int> lenders;
  int64_t bytes = 0;
};

/// Buffers whose lifetimes overlap get disjoint, aligned ranges.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes);

/// By buffer: the last step at which an earlier one uses any of its memory, or -1.
std::vector<int> last_uses_of_places(const std::vector<Lifetime>& lifetimes, const ArenaPlan& plan);

}  // namespace wick
