// Whether a compiled graph, which takes its inputs to be separate, may write them.
#pragma once

#include <ATen/core/ivalue.h>

namespace wick::bridge {

/// Whether one of the first `written` tensors may share a byte with any other. It compares
/// addresses, as two storages can wrap one NumPy array, and errs towards yes.
bool writes_overlap(c10::ArrayRef<c10::IValue> tensors, int64_t written);

}  // namespace wick::bridge
