// Exponentials, and the variants that other families build on.
#pragma once

#include "loops/math/extended.h"

namespace wick::loops::math {

Reg exp(Reg x);
Reg exp2(Reg x);
Reg expm1(Reg x);

/// exp(x) / 2, which is still finite where exp(x) has just overflowed.
Reg half_exp(Reg x);

/// A shorter exp for x < 80, as in a softmax. Results that would be subnormal are zero.
Reg bounded_exp(Reg x);

/// Needs |x.low| < 1.
Reg exp(Extended x);

/// A shorter expm1 for |x| < 80. The sign of zero is lost, and the error may grow with |x|, as
/// suits callers that saturate.
Reg bounded_expm1(Reg x);

}  // namespace wick::loops::math
