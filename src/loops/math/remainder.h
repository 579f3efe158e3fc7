// C's fmod, exactly, on vectors.
#pragma once

#include "loops/builder.h"

namespace wick::loops {

Reg float_remainder(Reg a, Reg b);

}  // namespace wick::loops
