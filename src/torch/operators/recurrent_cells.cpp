// Recurrent cells, for which PyTorch sends a device to kernels that the CPU lacks.

#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <torch/library.h>

#include "torch/api/registration.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using Bias = std::optional<Tensor>;

void check_cell(int64_t gates, const Tensor& input, const Tensor& state, const Tensor& input_weight,
                const Tensor& state_weight) {
  TORCH_CHECK(input.size(1) == input_weight.size(1) && state.size(0) == input.size(0) &&
                  state.size(1) == state_weight.size(1),
              "wick: a recurrent cell from ", input_weight.size(1), " to ", state_weight.size(1),
              " features got an input of shape ", input.sizes(), " and a state of shape ",
              state.sizes());
  const int64_t rows = gates * state.size(1);
  TORCH_CHECK(input.dim() == 2 && state.dim() == 2 && input_weight.size(0) == rows &&
                  state_weight.size(0) == rows,
              "wick: a recurrent cell with ", gates, " gates needs matrices, and weights of ", rows,
              " rows, but got an input of shape ", input.sizes(), " and weights of shapes ",
              input_weight.sizes(), " and ", state_weight.sizes());
}

// Gates are activated in place and in CPU's order, as strides and order decide the last bit.

std::tuple<Tensor, Tensor> lstm_cell(const Tensor& x, at::TensorList state,
                                     const Tensor& input_weight, const Tensor& state_weight,
                                     const Bias& input_bias, const Bias& state_bias) {
  TORCH_CHECK(state.size() == 2, "wick: lstm_cell takes two states, not ", state.size());
  for (const Tensor& part : state) check_cell(4, x, part, input_weight, state_weight);
  const Tensor from_state = at::linear(state[0], state_weight, state_bias);
  const std::vector<Tensor> gates =
      from_state.add_(at::linear(x, input_weight, input_bias)).unsafe_chunk(4, 1);
  for (size_t i = 0; i < gates.size(); ++i) i == 2 ? gates[i].tanh_() : gates[i].sigmoid_();
  const Tensor memory = gates[1] * state[1];
  memory.add_(gates[0] * gates[2]);
  return {gates[3] * memory.tanh(), memory};
}

Tensor gru_cell(const Tensor& x, const Tensor& state, const Tensor& input_weight,
                const Tensor& state_weight, const Bias& input_bias, const Bias& state_bias) {
  check_cell(3, x, state, input_weight, state_weight);
  const std::vector<Tensor> fresh = at::linear(x, input_weight, input_bias).unsafe_chunk(3, 1);
  const std::vector<Tensor> gates = at::linear(state, state_weight, state_bias).unsafe_chunk(3, 1);
  for (const int i : {0, 1}) gates[i].add_(fresh[i]).sigmoid_();
  const Tensor candidate = (fresh[2] + gates[2].mul_(gates[0])).tanh_();
  return (state - candidate).mul_(gates[1]).add_(candidate);
}

}  // namespace

void register_recurrent_cells(torch::Library& aten) {
  aten.impl("lstm_cell", TORCH_FN(lstm_cell));
  aten.impl("gru_cell", TORCH_FN(gru_cell));
}

}  // namespace wick::bridge
