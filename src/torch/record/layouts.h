// The strides that CPU kernels give their results, where PyTorch has no rule that says.
#pragma once

#include "torch/record/operator.h"

namespace wick::bridge {

/// `arguments` holds meta tensors.
c10::DimVector result_strides(const TableEntry::Result& rule, Arguments arguments,
                              c10::IntArrayRef sizes);

}  // namespace wick::bridge
