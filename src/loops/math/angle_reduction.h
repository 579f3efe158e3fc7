// Takes the whole quarter turns out of an angle of any size.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

/// quadrant * pi / 2 + remainder, modulo a full turn.
struct ReducedAngle {
  Reg quadrant;   // An integer as wide as the angle, of which only the two lowest bits count.
  Reg remainder;  // Within pi / 4 of zero, and accurate however small it is.
};

/// The angle must not be negative. Infinity and NaN leave a remainder of NaN.
ReducedAngle reduce_angle(Reg angle);

}  // namespace wick::loops::math
