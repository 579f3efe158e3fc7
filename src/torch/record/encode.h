// Between boxed arguments and a trace's.
#pragma once

#include "torch/record/operator.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {

/// Calls `visit` on a defined tensor, or on each one of a list.
template <typename Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) {
      if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
    }
  }
}

/// Applies `convert` to a defined tensor, or to each one of a list.
template <typename Convert>
c10::IValue map_tensors(const c10::IValue& value, const Convert& convert) {
  if (value.isTensor()) return value.toTensor().defined() ? convert(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList items(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) items.push_back(map_tensors(item, convert));
  return items;
}

/// Writes an instruction's arguments and results. `slots` numbers the device tensors in order.
/// Only library calls have complex values. A number is a list of its parts, an operand is a list of
/// its real view and its conjugate bit, and a result is its real view.
class Encoder {
 public:
  Encoder(Trace& trace, const int* slots) : trace_(trace), slots_(slots) {}

  void arguments(const DeviceOperator& op, Arguments arguments);
  void result(const at::Tensor& tensor);

 private:
  void tensor(const at::Tensor& tensor, bool is_written);
  void elements(const at::Tensor& tensor, bool is_written);
  void complex(c10::complex<double> number, c10::ScalarType type, Argument::Form form);
  void argument(const c10::IValue& value, const Parameter& parameter, bool is_written,
                bool is_structural);

  Trace& trace_;
  const int* slots_;
};

/// The arguments again, for the CPU kernel. `storage_of` gives a CPU storage for each slot.
torch::jit::Stack decode(const Instruction& instruction,
                         const std::function<c10::Storage(int slot)>& storage_of);

/// The numbers of a decoded shape.
c10::DimVector numbers_of(const Shape& shape);

}  // namespace wick::bridge
