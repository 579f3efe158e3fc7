// A step of torch.optim.Adam or AdamW, as one operator for each parameter.
//
// The `foreach` form makes eight calls for each, and reads its step count in Python. The fused form
// would have every kernel raise the betas to that power.

#include <torch/library.h>

#include <cmath>

#include "lower/aten/shortcuts.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/unboxed.h"

namespace wick::bridge {
namespace {

using at::Scalar;
using at::Tensor;
using Tensors = at::TensorList;

/// The operators of eager's step, for a trace that runs on PyTorch's kernels.
void update_on_host(const Tensor& parameter, const Tensor& given, const Tensor& average,
                    const Tensor& square, const std::optional<Scalar>& kept,
                    const std::optional<Scalar>& penalty, const Scalar& average_weight,
                    const Scalar& beta2, const Scalar& square_weight, const Scalar& correction,
                    const Scalar& eps, const Scalar& rate) {
  if (kept) parameter.mul_(*kept);
  const Tensor grad = penalty ? given.add(parameter, *penalty) : given;
  average.lerp_(grad, average_weight);
  square.mul_(beta2).addcmul_(grad, grad, square_weight);
  parameter.addcdiv_(average, square.sqrt().div_(correction).add_(eps), rate);
}

// Never destroyed: traces refer to it.
const DeviceOperator& update_operator() {
  static const auto* op = new DeviceOperator({.name = "wick::adam_",
                                              .lowering = shortcuts::adam,
                                              .geometry = TableEntry::Geometry::Lowering,
                                              .dtypes = TableEntry::DTypes::Float,
                                              .common = TableEntry::Common::Same,
                                              .deciding = {0b1111}},
                                             nullptr);
  return *op;
}

/// Eager rounds 16-bit floats after each of its operators.
bool is_wide_float(const Tensor& tensor) {
  return tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble;
}

bool is_writable(const Tensor& tensor) {
  return !tensor.is_inference() && (!tensor.requires_grad() || !c10::GradMode::is_enabled());
}

bool matches(const Tensor& tensor, const Tensor& parameter) {
  return is_plain_device_tensor(tensor) && is_writable(tensor) &&
         tensor.dtype() == parameter.dtype() && tensor.sizes() == parameter.sizes();
}

bool is_host_counter(const Tensor& step) {
  return step.is_cpu() && step.dim() == 0 && is_wide_float(step) && is_writable(step) &&
         !step.key_set().has(c10::DispatchKey::Python);
}

double count_step(const Tensor& step) {
  step.unsafeGetTensorImpl()->bump_version();
  return step.scalar_type() == at::kFloat ? ++*step.mutable_data_ptr<float>()
                                          : ++*step.mutable_data_ptr<double>();
}

/// Returns false, having done nothing, where PyTorch's own step must run.
bool try_adam_step(Tensors parameters, Tensors grads, Tensors averages, Tensors squares,
                   Tensors steps, double lr, double beta1, double beta2, double weight_decay,
                   double eps, bool is_decoupled) {
  if (!may_take_shortcuts()) return false;
  for (const Tensors list : {grads, averages, squares, steps}) {
    if (list.size() != parameters.size()) return false;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (const Tensors list : {parameters, grads, averages, squares}) {
      if (!matches(list[i], parameters[i])) return false;
    }
    if (!is_wide_float(parameters[i]) || !is_host_counter(steps[i])) return false;
  }

  c10::IValue kept;
  c10::IValue penalty;
  if (weight_decay != 0 && is_decoupled) kept = 1 - lr * weight_decay;
  if (weight_decay != 0 && !is_decoupled) penalty = weight_decay;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const double step = count_step(steps[i]);
    for (const Tensors list : {parameters, averages, squares})
      list[i].unsafeGetTensorImpl()->bump_version();
    record_unboxed(update_operator(), parameters[i], grads[i], averages[i], squares[i], kept,
                   penalty, 1 - beta1, beta2, 1 - beta2, std::sqrt(1 - std::pow(beta2, step)), eps,
                   -lr / (1 - std::pow(beta1, step)));
  }
  return true;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def(
      "adam_(Tensor(a!) parameter, Tensor grad, Tensor(b!) average, Tensor(c!) square, "
      "Scalar? kept, Scalar? penalty, Scalar average_weight, Scalar beta2, Scalar square_weight, "
      "Scalar correction, Scalar eps, Scalar rate) -> ()",
      update_on_host);
  api.def("try_adam_step", try_adam_step);
  api.impl("try_adam_step",
           torch::dispatch(c10::DispatchKey::Python, torch::CppFunction::makeFallthrough()));
}

}  // namespace wick::bridge
