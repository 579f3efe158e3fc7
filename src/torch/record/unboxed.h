// Records a call without taking a reference to its tensors.
//
// A second reference to a tensor that Python owns takes the GIL, and so does dropping it. For a
// small operator that is a tenth of the call, and far more while another thread wants the GIL.
#pragma once

#include <array>

#include "torch/record/record.h"

namespace torch {
class Library;
}

namespace wick::bridge {

/// Boxes that must not outlive the values that they were made from.
template <size_t size>
class BorrowedArguments {
 public:
  template <typename... Values>
  explicit BorrowedArguments(const Values&... values) : boxes_{box(values)...} {}
  ~BorrowedArguments() {
    for (c10::IValue& value : boxes_) {
      if (value.isTensor()) value.toTensor().unsafeReleaseTensorImpl();
    }
  }
  BorrowedArguments(const BorrowedArguments&) = delete;
  BorrowedArguments& operator=(const BorrowedArguments&) = delete;

  Arguments all() const { return boxes_; }

 private:
  static c10::IValue box(const at::Tensor& tensor) {
    using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
    return at::Tensor(Pointer::reclaim(tensor.unsafeGetTensorImpl()));
  }
  static c10::IValue box(const std::optional<at::Tensor>& tensor) {
    return tensor ? box(*tensor) : c10::IValue();
  }
  /// It must be no tensor, and must not throw.
  template <typename Value>
  static c10::IValue box(const Value& value) {
    return value;
  }

  std::array<c10::IValue, size> boxes_;
};

/// As `record_or_run`.
template <typename... Values>
at::Tensor record_unboxed(const DeviceOperator& op, const Values&... values) {
  return record_or_run(op, BorrowedArguments<sizeof...(values)>(values...).all());
}

/// Registers such a kernel, if the operator has one of the commonest signatures.
bool register_unboxed(torch::Library& aten, const DeviceOperator& op);

}  // namespace wick::bridge
