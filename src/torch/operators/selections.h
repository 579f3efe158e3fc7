// Results whose sizes depend on values. Reading the size cuts the trace, and all else is recorded.
#pragma once

#include <ATen/core/Tensor.h>

namespace wick::bridge {

/// Where a vector that is not empty has runs of equal neighbours.
struct Runs {
  explicit Runs(const at::Tensor& vector);

  /// For each element, the number of its run.
  at::Tensor owners() const { return leads.cumsum(0).sub(1); }

  /// Whether each element is the first of its run, and the positions of those.
  at::Tensor leads, starts;
};

}  // namespace wick::bridge
