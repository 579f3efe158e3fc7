// One direction of one recurrent layer, as a loop over its steps.
#pragma once

#include <ATen/core/Tensor.h>

#include "lower/aten/cells.h"

namespace wick::bridge {

struct Recurrence {
  cells::Cell cell;
  bool runs_backwards;

  /// From the input's share of the gates [t, b, gates * h] and the first states [b, h], it gives
  /// each state at all times, [t + 1, b, h]. Autograd follows it.
  std::vector<at::Tensor> run(const at::Tensor& from_input, const at::Tensor& weight,
                              const at::Tensor& bias, at::TensorList first_states) const;

  // Parts of such a result.
  at::Tensor after_each_step(const at::Tensor& all) const {
    return all.narrow(0, runs_backwards ? 0 : 1, all.size(0) - 1);
  }
  at::Tensor at_end(const at::Tensor& all) const { return all.select(0, runs_backwards ? 0 : -1); }
  Recurrence reversed() const { return {cell, !runs_backwards}; }
};

}  // namespace wick::bridge
