#include "loops/math/hyperbolic.h"

#include <numbers>

#include "loops/math/coefficients.h"
#include "loops/math/exponential.h"
#include "loops/math/logarithm.h"

namespace wick::loops::math {
namespace {

/// asinh or acosh of x, given its exponential less one. That involves x^2, which may overflow, so
/// log(2 x) takes over once the two agree to every bit.
Reg inverse_from_expm1(Reg x, Reg expm1_of_result) {
  const Reg large = x > 0x1p28;
  const Reg logarithm = log1p(where(large, x - 1, expm1_of_result));
  return where(large, logarithm + std::numbers::ln2, logarithm);
}

}  // namespace

Reg sinh(Reg x) {
  const Reg a = abs(x);
  const Reg half = half_exp(a);
  return times_sign(where(a < 1, odd_polynomial(a, kSinh), half - 0.25 / half), x);
}

Reg cosh(Reg x) {
  const Reg half = half_exp(abs(x));
  return half + 0.25 / half;
}

Reg tanh(Reg x) {
  constexpr double kSaturated = 20;  // From here on the result is 1 in both types.
  const Reg a = minimum(abs(x), kSaturated);
  const Reg grown = bounded_expm1(a + a);
  return times_sign(grown / (grown + 2), x);
}

Reg asinh(Reg x) {
  const Reg a = abs(x);
  return times_sign(inverse_from_expm1(a, a + a * a / (1 + sqrt(mul_add(a, a, 1)))), x);
}

Reg acosh(Reg x) {
  const Reg t = x - 1;
  return where(x < 1, kNan, inverse_from_expm1(x, t + sqrt(mul_add(t, t, t + t))));
}

Reg atanh(Reg x) {
  const Reg a = abs(x);
  const Reg twice = a + a;
  // 2 a / (1 - a), with an exact leading term where a is small.
  const Reg small = a < 0.5;
  const Reg quotient = where(small, twice * a, twice) / (1 - a);
  return times_sign(0.5 * log1p(where(small, twice + quotient, quotient)), x);
}

}  // namespace wick::loops::math
