#include "torch/operators/recurrence.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "lower/aten/shortcuts.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/unboxed.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using cells::Cell;
using cells::Phase;
using Tensors = std::vector<Tensor>;
using torch::autograd::AutogradContext;

struct TensorMath {
  static Tensor sigmoid(const Tensor& x) { return x.sigmoid(); }
  static Tensor tanh(const Tensor& x) { return x.tanh(); }
  static Tensor relu(const Tensor& x) { return x.relu(); }
  static Tensor through_relu(const Tensor& grad, const Tensor& y) {
    return grad.masked_fill(y <= 0, 0);
  }
};

/// The loop of ir/loop.h, a step at a time. It serves traces that run on PyTorch's kernels, and
/// gradients of gradients.
Tensor recur_by_steps(const Tensor& weight, const Tensor& first, at::TensorList inputs,
                      int64_t cell, int64_t phase, bool runs_backwards) {
  const int64_t steps = inputs[0].size(0);
  const int64_t width = first.size(2);
  Tensors states = {first};
  for (int64_t number = 0; number < steps; ++number) {
    const Tensor fed = states.back().flatten(1).narrow(1, 0, weight.size(0));
    LoopArguments<Tensor> step{fed.mm(weight).split(width, 1), states.back().unbind(1)};
    for (const Tensor& input : inputs)
      step.inputs.push_back(input[runs_backwards ? steps - 1 - number : number]);
    states.push_back(at::stack(
        cells::body<TensorMath>(static_cast<Cell>(cell), static_cast<Phase>(phase), step), 1));
  }
  if (runs_backwards) std::ranges::reverse(states);
  return at::stack(states);
}

Tensor recur_in_one_call(const Tensor& weight, const Tensor& first, at::TensorList inputs,
                         int64_t cell, int64_t phase, bool runs_backwards) {
  static const DeviceOperator& op =
      shortcut("wick::recur", shortcuts::recur, TableEntry::Layout::Contiguous);
  return record_or_run(op, {weight, first, inputs, cell, phase, runs_backwards});
}

/// Gives the loop's whole result. `operands` are those of `Recurrence::run`, in order.
Tensor run_forward(const Recurrence& layer, Phase phase, const Tensors& operands,
                   decltype(recur_by_steps)* recur = recur_in_one_call) {
  const Tensor& from_input = operands[0];
  const int64_t width = operands[3].size(1);
  const int64_t gates_kept = cells::results_of(layer.cell, phase) - cells::states_of(layer.cell);
  const Tensor first = at::constant_pad_nd(at::stack(part(operands, 3), 1), {0, 0, 0, gates_kept});
  return recur(
      operands[1].t(), first,
      joined(from_input.split(width, 2), operands[2].expand_as(from_input).split(width, 2)),
      static_cast<int64_t>(layer.cell), static_cast<int64_t>(phase), layer.runs_backwards);
}

Tensors states_in(const Tensor& results, Cell cell) {
  return part(results.unbind(2), 0, cells::states_of(cell));
}

/// By operand.
Tensors gradients_by_loop(const Recurrence& layer, const Tensor& weight, const Tensor& results,
                          const Tensors& given) {
  const Recurrence back = layer.reversed();
  const int gates = cells::gates_of(layer.cell);
  const Tensors states = states_in(results, layer.cell);
  Tensors inputs;
  for (const Tensor& each : joined(given, results.unbind(2)))
    inputs.push_back(layer.after_each_step(each));
  for (const Tensor& state : states) inputs.push_back(back.after_each_step(state));
  const Tensor nothing = results.new_zeros(
      {results.size(1), cells::results_of(layer.cell, Phase::Gradient), results.size(3)});
  const Tensor all = recur_in_one_call(weight, nothing, inputs, static_cast<int64_t>(layer.cell),
                                       static_cast<int64_t>(Phase::Gradient), back.runs_backwards);

  const auto of_products = [&](const Tensor& x) { return x.narrow(-2, 0, gates).flatten(-2); };
  const Tensor steps = back.after_each_step(all);
  const Tensor products = of_products(steps);
  Tensors gradients = {layer.cell == Cell::Gru
                           ? at::cat({steps.narrow(2, 0, 2), steps.narrow(2, -1, 1)}, 2).flatten(2)
                           : products,
                       products.flatten(0, 1).t().mm(back.after_each_step(states[0]).flatten(0, 1)),
                       products.sum({0, 1})};
  for (const Tensor& each : given) gradients.push_back(back.at_end(each));
  gradients[3] = gradients[3].addmm(of_products(back.at_end(all)), weight);
  if (gates > 1) gradients.back() = gradients.back() + back.at_end(all).select(1, gates);
  return gradients;
}

Tensors gradients_by_steps(const Recurrence& layer, Tensors operands, const Tensors& given) {
  // Each gets a node of its own, or the gradient of one would count what flows through another.
  for (Tensor& operand : operands)
    operand = operand.requires_grad() ? operand.alias() : operand.detach().requires_grad_();
  const Tensor results = run_forward(layer, Phase::Inference, operands, recur_by_steps);
  return torch::autograd::grad(states_in(results, layer.cell), operands, given, true, true);
}

struct Differentiable : torch::autograd::Function<Differentiable> {
  static Tensors forward(AutogradContext* context, at::TensorList operands, int64_t cell,
                         bool runs_backwards) {
    const Recurrence layer{static_cast<Cell>(cell), runs_backwards};
    const Tensor results = run_forward(layer, Phase::Training, operands.vec());
    context->save_for_backward(joined(operands.vec(), {results}));
    context->saved_data["cell"] = cell;
    context->saved_data["backwards"] = runs_backwards;
    context->set_materialize_grads(false);
    return states_in(results, layer.cell);
  }

  static Tensors backward(AutogradContext* context, Tensors given) {
    const Recurrence layer{static_cast<Cell>(context->saved_data["cell"].toInt()),
                           context->saved_data["backwards"].toBool()};
    const Tensors saved = context->get_saved_variables();
    const Tensor& results = saved.back();
    for (Tensor& grad : given) {
      if (!grad.defined())
        grad = results.new_zeros({results.size(3)}).expand_as(results.select(2, 0));
    }
    return joined(c10::GradMode::is_enabled() ? gradients_by_steps(layer, part(saved, 0, -1), given)
                                              : gradients_by_loop(layer, saved[1], results, given),
                  Tensors(2));
  }
};

}  // namespace

Tensors Recurrence::run(const Tensor& from_input, const Tensor& weight, const Tensor& bias,
                        at::TensorList first_states) const {
  const Tensors operands = joined({from_input, weight, bias}, first_states.vec());
  if (c10::GradMode::is_enabled() && std::ranges::any_of(operands, &Tensor::requires_grad))
    return Differentiable::apply(at::TensorList(operands), static_cast<int64_t>(cell),
                                 runs_backwards);
  return states_in(run_forward(*this, Phase::Inference, operands), cell);
}

TORCH_LIBRARY_FRAGMENT(wick, api) { api.def("recur", recur_by_steps); }

}  // namespace wick::bridge
