// Lowerings of the operators that the bridge records in place of several of the table's.
#pragma once

#include "lower/call.h"

namespace wick::shortcuts {

Results linear(Call& call);
/// In evaluation mode.
Results batch_norm(Call& call);
/// Its schema is in torch/operators/adam.cpp.
Results adam(Call& call);
/// Its schema is in torch/operators/sampling.cpp.
Results race(Call& call);
/// Its schema is in torch/operators/recurrence.cpp.
Results recur(Call& call);
/// `_grouped_mm` of a matrix and a stack of them.
Results grouped_product(Call& call);
// Their schemas are in torch/operators/roi_align.cpp.
Results roi_align(Call& call);
Results roi_align_backward(Call& call);

// Their schemas are in torch/operators/quantized.cpp.
Results quantize(Call& call);
Results dequantize(Call& call);
Results dequantize_channels(Call& call);
Results quantized_linear(Call& call);
/// `_weight_int4pack_mm_for_cpu`, for the layout whose blocks have so many columns.
template <int block>
Results packed_int4_product(Call& call);

/// What a quantized layer does to each row of its input.
enum class Activations : uint8_t { Floats, Symmetric, Asymmetric };

/// The least scale of a row, in torchao.
double smallest_scale(Activations activations, DType dtype);

}  // namespace wick::shortcuts
