#include "loops/math/error_functions.h"

#include "loops/math/coefficients.h"
#include "loops/math/exponential.h"
#include "loops/math/logarithm.h"

// The bounds and centres here are those of the fits in coefficients.h.

namespace wick::loops::math {

// erf = -expm1(log(erfc)). That logarithm is nearly a parabola, and its error counts for less as
// erf saturates, so one short polynomial covers the whole range, with no division and no select.
Reg erf(Reg x) {
  const Reg a = minimum(abs(x), is_f32(x) ? 4 : 6);
  const Reg log_erfc = mul_add(a, polynomial(a, kErf), -a);
  return times_sign(abs(bounded_expm1(log_erfc)), x);
}

// exp(-a^2) / (1 + 2 a) is within 30% of erfc(a) everywhere, and a polynomial supplies the rest.
Reg erfc(Reg x) {
  const Reg a = minimum(abs(x), is_f32(x) ? 10.5 : 28);
  // The divisor's rounding is made up for in the exponent.
  const auto [divisor, lost] = exact_ordered_sum(lift(a, 1), a + a);
  const Reg correction = polynomial(a / (a + 2) - 0.5, kErfc) - lost / divisor;
  // exp would magnify the rounding of a^2 by a^2, so the square is taken in two parts.
  const Reg upper = upper_half(a);
  const Extended exponent = {-upper * upper, mul_add(upper - a, upper + a, correction)};
  const Reg tail = exp(exponent) / divisor;
  return where(x < 0, 2 - tail, tail);
}

// erfinv(x) / x is smooth in w = -log(1 - x^2), and tends to sqrt(w).
Reg erfinv(Reg x) {
  const Reg w = -log((1 - x) * (1 + x));
  const Reg centre = polynomial(w - 2, kErfinvCentre);
  const Reg tail = polynomial(sqrt(w) - 3.5, kErfinvTail);
  return x * where(w < 4, centre, where(w < kInfinity, tail, w));
}

}  // namespace wick::loops::math
