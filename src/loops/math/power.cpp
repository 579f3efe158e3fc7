#include "loops/math/power.h"

#include "loops/math/coefficients.h"
#include "loops/math/exponential.h"
#include "loops/math/logarithm.h"

// a^y = exp(y log(a)), where exp magnifies the relative error of its argument several hundred
// times. So the logarithm needs about ten bits more than the result: f32 finds them in f64, and
// f64 in pairs. Both use log(1 + f) = log((1 + s) / (1 - s)), with s = f / (2 + f).

namespace wick::loops::math {
namespace {

Reg f32_power(Reg a, Reg y) {
  const auto [exponent, fraction] = decompose(a);
  const Reg f = cast(fraction, DType::F64);
  const Reg s = f / (f + 2);
  const Reg whole = cast(with_special_logarithms(a, exponent), DType::F64);
  const Reg logarithm = mul_add(s, polynomial(s * s, kLog2ForPow), whole);

  // Outside the range of f32 but inside that of f64, so the last cast overflows and underflows.
  constexpr double kBound = 200;
  const Reg z = clamp(logarithm * cast(y, DType::F64), -kBound, kBound);
  const Rounded n = round_product(z, 1, exponent_bias(z));
  const Reg r = z - n.value;
  return cast(mul_add(polynomial(r, kExp2ForPow), r, 1) * power_of_two(n.low_bits), DType::F32);
}

Extended extended_log(Reg a) {
  const auto [exponent, f] = decompose(a);
  const Extended divisor = exact_ordered_sum(lift(f, 2), f);
  const Reg inverse = 1 / divisor.high;
  const Reg quotient = f * inverse;
  const Reg residual = formula(Arith::Fma, -quotient, divisor.high, f) - quotient * divisor.low;
  const Extended s = {quotient, residual * inverse};

  // s (2 + s^2 (2/3 + s^2 P(s^2)))
  const Extended square = product(s, s);
  const Extended two_thirds = extended_constant(a, kTwoThirds);
  const Reg rest = square.high * polynomial(square.high, kLogForPow);
  const Extended inner = ordered_sum(two_thirds, {rest, square.low * kLogForPow.row_for(a)[0]});
  const Extended higher = product(product(square, s), inner);
  const Extended of_fraction = ordered_sum({s.high + s.high, s.low + s.low}, higher);

  const Extended unit = extended_constant(a, kLn2);
  const auto [high, low] = ordered_sum({exponent * unit.high, exponent * unit.low}, of_fraction);
  return {with_special_logarithms(a, high), low};
}

Reg f64_power(Reg a, Reg y) {
  const auto [high, low] = product(extended_log(a), y);
  // Where the result is zero or infinite anyway, the low part may be huge or NaN.
  return exp(Extended{high, where(abs(high) < 1000, low, 0)});
}

Reg is_integer(Reg x) { return equal(formula(Arith::Trunc, x), x); }

}  // namespace

Reg pow(Reg x, Reg y) {
  const Reg a = abs(x);
  // Every case of zero or infinity follows from the logarithm's, but for 0 times infinity.
  const Reg is_one = equal(a, 1) | equal(y, 0);
  const Reg magnitude = where(is_one, 1, is_f32(x) ? f32_power(a, y) : f64_power(a, y));
  const Reg is_odd = is_integer(y) & ~is_integer(y * 0.5);
  const Reg is_complex = (x < 0) & (a < kInfinity) & ~is_integer(y);
  return where(is_complex, kNan, where(is_odd, times_sign(magnitude, x), magnitude));
}

}  // namespace wick::loops::math
