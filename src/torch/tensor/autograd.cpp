#include "torch/tensor/autograd.h"

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/function.h>

namespace wick::bridge {

void keep_backward_on_this_thread() {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

bool is_in_backward() { return torch::autograd::get_current_graph_task_id() >= 0; }

bool is_accumulating_gradient() {
  const auto node = torch::autograd::get_current_node();
  return node && node->name().ends_with("AccumulateGrad");
}

}  // namespace wick::bridge
