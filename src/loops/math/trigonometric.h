// The trigonometric functions and their inverses.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

Reg sin(Reg x);
Reg cos(Reg x);
Reg tan(Reg x);
Reg asin(Reg x);
Reg acos(Reg x);
Reg atan(Reg x);
Reg atan2(Reg y, Reg x);

}  // namespace wick::loops::math
