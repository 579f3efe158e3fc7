#include "torch/operators/selections.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "torch/api/registration.h"
#include "torch/compile/capture.h"
#include "torch/export/recorder.h"
#include "torch/operators/composed.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/record.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

using at::Tensor;

bool can_select_from(const Tensor& x) {
  return is_plain_device_tensor(x) && x.dim() > 0 && x.numel() > 0 && dtype_of(x.scalar_type()) &&
         Capture::active() == nullptr && !is_recording_for_any_size() &&
         current_options().compile != CompileMode::Never;
}

Tensors nonzero(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (!can_select_from(self)) return {};
  const int64_t found = self.count_nonzero().item<int64_t>();
  // Eager's lie axis by axis.
  const Tensor places = self.new_empty_strided({found, self.dim()}, {1, found}, at::kLong);
  return {found > 0 ? places.copy_(self.nonzero_static(found)) : places};
}

bool is_mask(const Tensor& x) { return x.defined() && x.scalar_type() == at::kBool; }

Tensors masked_select(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const Tensor& mask = arguments[1].toTensor();
  if (!can_select_from(self) || !can_select_from(mask) || !is_mask(mask) ||
      !at::is_expandable_to(mask.sizes(), self.sizes()))
    return {};
  return {self.flatten().index_select(0, mask.expand_as(self).flatten().nonzero().view(-1))};
}

/// Puts the places of a mask's true elements in its stead, if its shape is right.
void index(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::index.Tensor");
  const Tensor& self = stack->end()[-2].toTensor();
  const auto given = stack->back().toListRef();
  const auto holds_mask = [](const c10::IValue& value) {
    return value.isTensor() && is_mask(value.toTensor());
  };
  if (std::ranges::none_of(given, holds_mask) || !can_select_from(self))
    return record_or_run(op, *stack);
  c10::List<std::optional<Tensor>> indices;
  for (const c10::IValue& value : given) {
    if (!holds_mask(value)) {
      indices.push_back(value.toOptional<Tensor>());
      continue;
    }
    const Tensor& mask = value.toTensor();
    const size_t axis = indices.size();
    if (mask.dim() == 0 || axis + mask.dim() > self.sizes().size() ||
        mask.sizes() != self.sizes().slice(axis, mask.dim()))
      return record_or_run(op, *stack);
    for (const Tensor& places : mask.nonzero().unbind(1)) indices.push_back(places);
  }
  stack->back() = indices;
  record_or_run(op, *stack);
}

/// The values, each element's place among them, and their counts. The last two may be left empty.
Tensors distinct(const Tensor& self, bool sorts, bool gives_places, bool gives_counts) {
  Tensor values = self.flatten();
  Tensor order;
  if (sorts) std::tie(values, order) = values.sort(true, 0, false);
  const Runs runs(values);
  Tensors results = {values.index_select(0, runs.starts), self.new_empty({0}, at::kLong),
                     self.new_empty({0}, at::kLong)};
  if (gives_places)
    results[1] =
        (sorts ? order.scatter(0, order, runs.owners()) : runs.owners()).view(self.sizes());
  if (gives_counts) results[2] = at::constant_pad_nd(runs.starts, {0, 1}, self.numel()).diff();
  return results;
}

Tensors unique(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  // Eager treats bools apart.
  if (!can_select_from(self) || is_mask(self)) return {};
  return distinct(self, true, arguments[2].toBool(), arguments[3].toBool());
}

Tensors unique_consecutive(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (!can_select_from(self) || !arguments[3].isNone()) return {};
  return distinct(self, false, arguments[1].toBool(), arguments[2].toBool());
}

}  // namespace

Runs::Runs(const Tensor& vector)
    : leads(at::cat(
          {vector.new_ones({1}, at::kBool), vector.slice(0, 1).ne(vector.slice(0, 0, -1))})),
      starts(leads.nonzero().view(-1)) {}

void register_selections(torch::Library& aten) {
  aten.impl("nonzero", composed<nonzero>());
  aten.impl("masked_select", composed<masked_select>());
  aten.impl("index.Tensor", torch::CppFunction::makeFromBoxedFunction<index>());
  aten.impl("_unique2", composed<unique>());
  aten.impl("unique_consecutive", composed<unique_consecutive>());
}

}  // namespace wick::bridge
