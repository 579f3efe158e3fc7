// The key under which a call's prediction is remembered.
#pragma once

#include "torch/record/operator.h"

namespace wick::bridge {

/// Spells out all that a prediction depends on. Returns false for a call that no trace can hold.
bool describe(const DeviceOperator& op, Arguments arguments, int64_t settings, Words& signature);

}  // namespace wick::bridge
