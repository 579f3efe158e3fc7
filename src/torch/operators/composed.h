// Kernels that are made of other operators where they can be.
#pragma once

#include <torch/library.h>

#include "torch/record/fallback.h"
#include "torch/record/operator.h"

namespace wick::bridge {

using Tensors = std::vector<at::Tensor>;
using BoxedFunction = void(const c10::OperatorHandle&, torch::jit::Stack*);

/// `compose` gives the results, or none for a call that is left to the `other` kernel.
template <Tensors (*compose)(Arguments), BoxedFunction* other = run_at_once>
void run_composed(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t arguments = op.schema().arguments().size();
  const Tensors results = compose(torch::jit::last(*stack, arguments));
  if (results.empty()) return other(op, stack);
  torch::jit::drop(*stack, arguments);
  stack->insert(stack->end(), results.begin(), results.end());
}

template <Tensors (*compose)(Arguments), BoxedFunction* other = run_at_once>
torch::CppFunction composed() {
  return torch::CppFunction::makeFromBoxedFunction<run_composed<compose, other>>();
}

}  // namespace wick::bridge
