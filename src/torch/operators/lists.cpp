#include "torch/operators/lists.h"

#include <ATen/ScalarOps.h>
#include <torch/library.h>

#include "lower/list_forms.h"
#include "torch/record/fallback.h"
#include "torch/record/record.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;
using Key = c10::DispatchKey;

/// Whether the dispatcher would bring it straight to the device's kernel.
bool is_plain(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kDetours({Key::Conjugate, Key::Negative, Key::ZeroTensor});
  return is_on_device(tensor) && !tensor.is_nested() && !tensor.key_set().has_any(kDetours);
}

class ListKernel final : public c10::OperatorKernel {
 public:
  explicit ListKernel(const ListForm& form)
      : item_(device_operator(form.item)),
        is_foreach_(form.name != form.item),
        rounds_its_factor_(form.name.starts_with("aten::_foreach_mul_.Scalar")) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const size_t parameters = op.schema().arguments().size();
    const Arguments arguments = torch::jit::last(*stack, parameters);
    const size_t length = common_length(arguments);
    if (length == 0) {
      // PyTorch's own loop deals with the rest, and raises its own errors.
      if (is_foreach_) return op.callBoxedForDispatchKey(Key::CompositeExplicitAutograd, *stack);
      return run_at_once(op, stack);
    }

    const torch::jit::Stack shared = shared_arguments(arguments);
    const bool gives_results = !op.schema().returns().empty();
    c10::List<Tensor> results;
    torch::jit::Stack call;
    for (size_t i = 0; i < length; ++i) {
      call = shared;
      for (size_t position = 0; position < parameters; ++position) {
        if (!arguments[position].isList()) continue;
        const Arguments items = arguments[position].toListRef();
        if (!items.empty()) call[position] = as_parameter(items[i], position);
      }
      // No layer above the device counts the writes of a `_foreach_` operator.
      if (is_foreach_ && !gives_results) call[0].toTensor().unsafeGetTensorImpl()->bump_version();
      record_or_run(item_, call);
      if (gives_results) results.push_back(std::move(call[0]).toTensor());
    }
    torch::jit::drop(*stack, parameters);
    if (gives_results) stack->emplace_back(std::move(results));
  }

 private:
  /// Zero unless the call splits into items that the device can take directly.
  size_t common_length(Arguments arguments) const {
    std::optional<size_t> length;
    for (const IValue& value : arguments) {
      if (is_foreach_ && value.isTensor() && value.toTensor().dim() != 0) return 0;
      if (!value.isList()) continue;
      const Arguments items = value.toListRef();
      // An optimizer is given an empty list for state that it does not keep.
      if (items.empty() && length && !is_foreach_) continue;
      if (length && *length != items.size()) return 0;
      length = items.size();
      for (const IValue& item : items) {
        if (!item.isTensor()) continue;
        const Tensor& tensor = item.toTensor();
        if (!is_plain(tensor)) return 0;
        if (rounds_its_factor_ && c10::isReducedFloatingType(tensor.scalar_type())) return 0;
      }
    }
    return length.value_or(0);
  }

  /// The item form's arguments, but for those that come from lists.
  torch::jit::Stack shared_arguments(Arguments arguments) const {
    torch::jit::Stack shared;
    for (const c10::Argument& parameter : item_.handle.schema().arguments()) {
      const size_t position = shared.size();
      if (position >= arguments.size()) {
        shared.push_back(parameter.default_value().value());
      } else if (is_foreach_) {
        shared.push_back(as_parameter(arguments[position], position));
      } else {
        shared.push_back(arguments[position]);
      }
    }
    return shared;
  }

  IValue as_parameter(const IValue& value, size_t position) const {
    if (!is_foreach_) return c10::List<Tensor>({value.toTensor()});
    const bool wraps = value.isScalar() && !item_.parameters[position].is_scalar;
    return wraps ? at::native::wrapped_scalar_tensor(value.toScalar()) : value;
  }

  const DeviceOperator& item_;
  bool is_foreach_;
  // To a 16-bit float, which its item form does not.
  bool rounds_its_factor_;
};

}  // namespace

void register_list_forms(torch::Library& aten) {
  for (const ListForm& form : list_forms()) {
    aten.impl(std::string(form.name).c_str(),
              torch::CppFunction::makeFromBoxedFunctor(std::make_unique<ListKernel>(form)));
  }
}

}  // namespace wick::bridge
