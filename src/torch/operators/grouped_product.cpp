// `_grouped_mm`, with which a mixture of experts multiplies each token with its expert's matrix.

#include "lower/aten/shortcuts.h"
#include "torch/api/registration.h"
#include "torch/operators/composed.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/record.h"

namespace wick::bridge {
namespace {

using at::Tensor;

// Eager refuses strides that are no multiples of this, and pads its result's.
constexpr int64_t kAlignedBytes = 16;

bool is_aligned(const Tensor& x) {
  const auto suits = [&](int64_t stride) {
    return stride == 1 || stride * x.element_size() % kAlignedBytes == 0;
  };
  return is_plain_device_tensor(x) && x.numel() > 0 && std::ranges::all_of(x.strides(), suits) &&
         (x.is_contiguous() || x.mT().is_contiguous()) && x.size(-1) > 1;
}

Tensors grouped_product(Arguments arguments) {
  const Tensor& rows = arguments[0].toTensor();
  const Tensor& matrices = arguments[1].toTensor();
  const Tensor ends = arguments[2].toOptional<Tensor>().value_or(Tensor());
  if (rows.dim() != 2 || matrices.dim() != 3 || !ends.defined() || !arguments[3].isNone() ||
      !arguments[4].isNone() || !is_aligned(rows) || !is_aligned(matrices) ||
      !rows.is_floating_point() || rows.dtype() == at::kDouble ||
      rows.dtype() != matrices.dtype() || rows.size(1) != matrices.size(1) ||
      matrices.size(2) * rows.element_size() % kAlignedBytes != 0 || ends.dtype() != at::kInt ||
      ends.sizes() != matrices.sizes().slice(0, 1))
    return {};
  static const DeviceOperator& op =
      shortcut("aten::_grouped_mm", shortcuts::grouped_product, TableEntry::Layout::Contiguous);
  return {record_or_run(op, arguments)};
}

}  // namespace

void register_grouped_product(torch::Library& aten) {
  aten.impl("_grouped_mm", composed<grouped_product>());
}

}  // namespace wick::bridge
