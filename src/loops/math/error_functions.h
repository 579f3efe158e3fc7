// The error function, its complement and its inverse.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

Reg erf(Reg x);
Reg erfc(Reg x);
Reg erfinv(Reg x);

}  // namespace wick::loops::math
