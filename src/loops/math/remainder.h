// C's fmod, exactly, on vectors.
#pragma once

#include "loops/builder.h"

namespace wick::kernels {

loops::Reg float_remainder(loops::Reg a, loops::Reg b);

}  // namespace wick::kernels
