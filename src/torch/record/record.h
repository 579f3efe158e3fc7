// Appends a call to the thread's trace.
#pragma once

#include "torch/record/operator.h"

namespace wick::bridge {

/// A call that cannot be recorded runs at once. That includes every call that eager would reject,
/// so errors are eager's own and are raised at the call.
void record_or_run(const DeviceOperator& op, torch::jit::Stack& stack);
/// The same for a call that takes no indices. It gives the first result, unless that is an
/// argument.
at::Tensor record_or_run(const DeviceOperator& op, Arguments arguments);

}  // namespace wick::bridge
