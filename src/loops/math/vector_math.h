// Elementary functions as vector code.
#pragma once

#include "loops/builder.h"

namespace wick::kernels {

/// Expands an operation for which `is_elementary` holds, on f32 or f64 operands.
loops::Reg elementary(Arith function, const loops::Regs& operands);

}  // namespace wick::kernels
