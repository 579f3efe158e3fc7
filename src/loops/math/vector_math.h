// Elementary functions as vector code.
#pragma once

#include "loops/builder.h"

namespace wick::loops {

/// Expands an operation for which `is_elementary` holds, on f32 or f64 operands.
Reg elementary(Arith function, const Regs& operands);

}  // namespace wick::loops
