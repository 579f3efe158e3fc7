// Casts between any two element types.
#pragma once

#include "loops/builder.h"

namespace wick::kernels {

/// Rounds to nearest even. A 16-bit float is reached through f32, as in eager.
loops::Reg convert(loops::Reg value, DType dtype);

}  // namespace wick::kernels
