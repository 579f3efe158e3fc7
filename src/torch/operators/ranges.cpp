// `arange`, whose length depends on the values of scalars that programs do not specialise on.

#include <ATen/Dispatch.h>
#include <ATen/native/RangeUtils.h>
#include <torch/library.h>

#include "torch/api/registration.h"
#include "torch/record/fallback.h"
#include "torch/record/record.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

/// Sizes an empty output, which is what the other forms pass. Returns false for any other call.
bool size_output(Arguments arguments) {
  const at::Tensor& out = arguments[3].toTensor();
  const std::optional<DType> dtype = dtype_of(out.scalar_type());
  if (!dtype || *dtype == DType::Bool || out.numel() != 0) return false;
  const at::Scalar start = arguments[0].toScalar();
  const at::Scalar end = arguments[1].toScalar();
  const at::Scalar step = arguments[2].toScalar();
  out.resize_({*dtype == DType::I64 ? at::native::compute_arange_size<int64_t>(start, end, step)
                                    : at::native::compute_arange_size<double>(start, end, step)});
  return true;
}

void arange(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::arange.start_out");
  if (size_output(torch::jit::last(*stack, 4))) return record_or_run(op, *stack);
  run_at_once(handle, stack);
}

}  // namespace

void register_ranges(torch::Library& aten) {
  aten.impl("arange.start_out", torch::CppFunction::makeFromBoxedFunction<arange>());
}

}  // namespace wick::bridge
