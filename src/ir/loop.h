// A loop carries a state [b, r, h] through t steps, and gives all of them, [t + 1, b, r, h]. The
// first state leads, or comes last if the loop runs backwards.
//
// A step multiplies the state's first `fed` parts, side by side, with the weight
// [fed * h, products * h]. The body then gives the r parts of the next state, element by element.
// It is arithmetic on scalar arguments: the products, the r parts of the state, and the step's
// element of each input [t, b, h]. Its nodes stand in the graph like any others, so passes simplify
// them unawares. The CPU may pack the weight as [panels, fed * h, width].
#pragma once

#include "ir/graph.h"

namespace wick {

template <typename T>
struct LoopArguments {
  std::vector<T> products;
  std::vector<T> state;
  std::vector<T> inputs;

  std::vector<T> in_order() const { return joined(joined(products, state), inputs); }
};

/// Tells a loop's operands apart.
struct LoopParts {
  static constexpr int kWeight = 0;
  static constexpr int kFirstState = 1;
  static constexpr int kFirstInput = 2;

  explicit LoopParts(const Node& loop);

  /// Those that are no part of the body.
  int tensors() const { return kFirstInput + inputs; }
  int arguments() const { return products + parts + inputs; }

  int fed, products, parts, inputs;
  bool runs_backwards;
};

/// It needs an input, to count its steps.
Value loop(Value weight, Value first, const Values& inputs, bool runs_backwards,
           const std::function<Values(const LoopArguments<Value>&)>& body);

/// The nodes that a loop's results are made of, operands first.
std::vector<int> body_of(const Graph& graph, const Node& loop);
/// By node: whether it depends on an argument, and so has no value of its own.
std::vector<bool> find_bodies(const Graph& graph);

}  // namespace wick
