// An operator that the device records: its table entry, joined with PyTorch's schema.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "lower/table.h"
#include "torch/record/meta_rules.h"

namespace wick::bridge {

struct DeviceOperator;

/// What a trace refers to. It leads back to the schema when the call needs PyTorch's kernel.
struct TracedOperator : Operator {
  const DeviceOperator* owner = nullptr;
};

/// What a schema's argument becomes in a trace.
struct Parameter {
  bool is_scalar = false;  // Else a number is structure, or an extent.
  bool is_extent = false;
  bool is_written = false;
  bool is_out = false;
  /// Whether it may come from the host, as the indices of `x[i]` may.
  bool takes_indices = false;
};

struct DeviceOperator {
  DeviceOperator(TableEntry entry, MetaRule rule);
  DeviceOperator(const DeviceOperator&) = delete;
  DeviceOperator& operator=(const DeviceOperator&) = delete;

  bool writes(int position, Arguments arguments) const {
    return parameters[position].is_written ||
           (entry.writes.has(position) && arguments[entry.writes_if].toBool());
  }
  /// Whether a scalar argument has the value that it would have if left out.
  bool is_default(int position, const c10::IValue& value) const;

  TableEntry entry;
  MetaRule meta_rule;
  c10::OperatorHandle handle;
  std::vector<Parameter> parameters;
  /// The arguments that stand for the results, in an in-place or `out=` form.
  std::vector<int> targets;
  /// By whether the call may fail at run time, which can depend on its dtypes.
  std::array<TracedOperator, 2> traced;
};

c10::OperatorHandle find_operator(std::string_view qualified_name);
/// The table's operator of that name.
const DeviceOperator& device_operator(std::string_view qualified_name);

}  // namespace wick::bridge
