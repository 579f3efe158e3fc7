// Logarithms, and the steps that pow shares with them.
#pragma once

#include "loops/math/floats.h"

namespace wick::loops::math {

Reg log(Reg x);
Reg log2(Reg x);
Reg log10(Reg x);
Reg log1p(Reg x);

/// 2^exponent (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2). Both are floats.
struct Decomposed {
  Reg exponent;
  Reg fraction;
};

/// Exact for positive finite numbers, and some finite pair for the rest.
Decomposed decompose(Reg x);

/// Keeps `logarithm` where `x` is positive and finite, and gives log(x) elsewhere.
Reg with_special_logarithms(Reg x, Reg logarithm);

}  // namespace wick::loops::math
