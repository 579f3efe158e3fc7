// Casts between any two element types.
#pragma once

#include "loops/builder.h"

namespace wick::loops {

/// Rounds to nearest even. A 16-bit float is reached through f32, as in eager.
Reg convert(Reg value, DType dtype);

}  // namespace wick::loops
