// The hyperbolic functions and their inverses.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

Reg sinh(Reg x);
Reg cosh(Reg x);
Reg tanh(Reg x);
Reg asinh(Reg x);
Reg acosh(Reg x);
Reg atanh(Reg x);

}  // namespace wick::loops::math
