// Powers with a floating-point exponent.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

Reg pow(Reg x, Reg y);

}  // namespace wick::loops::math
