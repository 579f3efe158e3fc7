// The cells of recurrent layers and their gradients, as the bodies of loops. They are written once,
// for the graph's values and for the framework's tensors.
#pragma once

#include "ir/loop.h"

namespace wick::cells {

enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };

/// A step of inference gives the states. One of training also gives what the gradient needs.
enum class Phase : uint8_t { Inference, Training, Gradient };

/// Its weights have so many rows for each feature.
constexpr int gates_of(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
/// The hidden state, and an LSTM's memory.
constexpr int states_of(Cell cell) { return cell == Cell::Lstm ? 2 : 1; }

constexpr int results_of(Cell cell, Phase phase) {
  if (gates_of(cell) == 1 || phase == Phase::Inference) return states_of(cell);
  return phase == Phase::Training ? states_of(cell) + 4 : 5;
}

/// The inputs are each gate's share of the layer's input, and then each one's bias. `Math` has the
/// functions that are no operators.
template <typename Math, typename X>
std::vector<X> forward(Cell cell, const LoopArguments<X>& step) {
  const auto from_state = [&](int gate) {
    return step.products[gate] + step.inputs[gates_of(cell) + gate];
  };
  const auto total = [&](int gate) { return from_state(gate) + step.inputs[gate]; };
  if (cell == Cell::Tanh) return {Math::tanh(total(0))};
  if (cell == Cell::Relu) return {Math::relu(total(0))};
  const X first = Math::sigmoid(total(0));
  const X second = Math::sigmoid(total(1));
  if (cell == Cell::Gru) {
    const X echo = from_state(2);
    const X candidate = Math::tanh(step.inputs[2] + first * echo);
    return {(step.state[0] - candidate) * second + candidate, first, second, candidate, echo};
  }
  const X candidate = Math::tanh(total(2));
  const X output = Math::sigmoid(total(3));
  const X memory = second * step.state[1] + first * candidate;
  return {output * Math::tanh(memory), memory, first, second, candidate, output};
}

/// The inputs are the gradients of the step's states from outside, its results in training, and its
/// earlier states. It gives the gradient of each gate's product, and then the gradient that reaches
/// the last of the earlier states directly. A GRU adds that of its candidate's input.
template <typename Math, typename X>
std::vector<X> gradient(Cell cell, const LoopArguments<X>& step) {
  const std::vector<X> kept = part(step.inputs, states_of(cell), -states_of(cell));
  const X& earlier = step.inputs.back();
  const auto through_sigmoid = [](const X& grad, const X& y) { return grad * (1 - y) * y; };
  const auto through_tanh = [](const X& grad, const X& y) { return grad * (1 - y * y); };
  X hidden = step.products[0] + step.inputs[0];
  if (cell == Cell::Tanh) return {through_tanh(hidden, kept[0])};
  if (cell == Cell::Relu) return {Math::through_relu(hidden, kept[0])};
  const X& passed = step.state[gates_of(cell)];
  if (cell == Cell::Gru) {
    const X &reset = kept[1], &update = kept[2], &candidate = kept[3], &echo = kept[4];
    hidden = hidden + passed;
    const X fresh = through_tanh(hidden * (1 - update), candidate);
    return {through_sigmoid(fresh * echo, reset),
            through_sigmoid(hidden * (earlier - candidate), update), fresh * reset, hidden * update,
            fresh};
  }
  const X &input = kept[2], &forget = kept[3], &candidate = kept[4], &output = kept[5];
  const X shown = Math::tanh(kept[1]);
  const X memory = passed + step.inputs[1] + through_tanh(hidden * output, shown);
  return {through_sigmoid(memory * candidate, input), through_sigmoid(memory * earlier, forget),
          through_tanh(memory * input, candidate), through_sigmoid(hidden * shown, output),
          memory * forget};
}

template <typename Math, typename X>
std::vector<X> body(Cell cell, Phase phase, const LoopArguments<X>& step) {
  return phase == Phase::Gradient ? gradient<Math>(cell, step)
                                  : part(forward<Math>(cell, step), 0, results_of(cell, phase));
}

}  // namespace wick::cells
