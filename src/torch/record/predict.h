// What a call will give, found without looking at any element.
#pragma once

#include "torch/record/operator.h"

namespace wick::bridge {

struct TensorGeometry {
  c10::ScalarType type;
  c10::DimVector sizes;
  c10::DimVector strides;
};

struct Prediction {
  /// Of the functional form. A result that the call does not give is empty.
  std::vector<std::optional<TensorGeometry>> results;
  DType common_type = DType::F32;
  bool is_lowered = false;
  /// Whether generated code gives eager's bits.
  bool is_exact = false;
  bool may_fail = false;
  /// A rough time on PyTorch's kernel, and the part of it that products take.
  double seconds = 0;
  double product_seconds = 0;
  /// PyTorch's settings, under which it holds.
  int64_t settings = 0;
};

/// Null if only running the call can tell, as for one that eager would reject. Predictions are
/// remembered, and one lasts until the thread's next call.
const Prediction* predict(const DeviceOperator& op, Arguments arguments);

}  // namespace wick::bridge
