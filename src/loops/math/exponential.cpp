#include "loops/math/exponential.h"

#include <numbers>

#include "loops/math/coefficients.h"

// With x = n ln(2) + r and n an integer, exp(x) = 2^n exp(r), and |r| <= ln(2) / 2.

namespace wick::loops::math {
namespace {

using std::numbers::ln2, std::numbers::log2e;

/// Bounds n = x / unit to what `scale` can take. Stopping just where results reach zero would be
/// slower for -infinity, the usual mask of a softmax: x86 handles a near underflow in microcode.
Reg clamp_exponent(Reg x, double unit) {
  const double bound = 1.9 * exponent_bias(x) * unit;
  return clamp(x, -bound, bound);
}

/// Multiplies by 2^n, given n plus twice the bias. Two factors reach the subnormals and infinity,
/// with one rounding and no test.
Reg scale(Reg x, Reg twice_biased) {
  const Reg half = twice_biased >> 1;
  return x * power_of_two(half) * power_of_two(twice_biased - half);
}

/// x - n ln(2)
Reg reduce(Reg x, Reg n) {
  for (const double part : kLn2.row_for(x)) x = mul_add(n, -part, x);
  return x;
}

Reg reduced_exp(Reg r) { return mul_add(mul_add(polynomial(r, kExpm1), r, 1), r, 1); }
Reg reduced_expm1(Reg r) { return mul_add(r * r, polynomial(r, kExpm1), r); }

Reg exp_times_power_of_two(Reg x, int exponent) {
  x = clamp_exponent(x, ln2);
  const Rounded n = round_product(x, log2e, 2 * exponent_bias(x) + exponent);
  return scale(reduced_exp(reduce(x, n.value)), n.low_bits);
}

}  // namespace

Reg exp(Reg x) { return exp_times_power_of_two(x, 0); }

Reg half_exp(Reg x) { return exp_times_power_of_two(x, -1); }

Reg bounded_exp(Reg x) {
  // At this bound the power's exponent field is 0, and so is the power.
  x = maximum(x, -exponent_bias(x) * ln2);
  const Rounded n = round_product(x, log2e, exponent_bias(x));
  return reduced_exp(reduce(x, n.value)) * power_of_two(n.low_bits);
}

Reg exp(Extended x) {
  const Reg high = clamp_exponent(x.high, ln2);
  const Rounded n = round_product(high + x.low, log2e, 2 * exponent_bias(high));
  const Extended unit = extended_constant(high, kLn2);
  const auto [r, r_low] =
      exact_sum(mul_add(n.value, -unit.high, high), mul_add(n.value, -unit.low, x.low));
  // Only the last addition rounds noticeably, so a result that the type can hold comes out exact.
  const auto [linear, error] = exact_ordered_sum(lift(r, 1), r);
  const Reg rest = mul_add(r * r, polynomial(r, kExpm1), mul_add(r_low, linear, error));
  return scale(linear + rest, n.low_bits);
}

Reg exp2(Reg x) {
  x = clamp_exponent(x, 1);
  const Rounded n = round_product(x, 1, 2 * exponent_bias(x));
  const Reg r = x - n.value;
  return scale(mul_add(polynomial(r, kExp2), r, 1), n.low_bits);
}

Reg expm1(Reg x) {
  // These bounds give -1 and infinity. Working on halves keeps 2^n itself from overflowing.
  const Reg bounded = clamp(x, -40, is_f32(x) ? 89 : 710);
  const Rounded n = round_product(bounded, log2e, exponent_bias(x) - 1);
  const Reg half_power = power_of_two(n.low_bits);
  const Reg half = mul_add(half_power, reduced_expm1(reduce(bounded, n.value)), half_power - 0.5);
  // Halving would round a subnormal, and the sum would lose the sign of zero.
  return where(abs(x) < 0x1p-60, x, half + half);
}

Reg bounded_expm1(Reg x) {
  const Rounded n = round_product(x, log2e, exponent_bias(x));
  // ln(2) happens to lie within 0.04 ulp of an f32, so one part will do there.
  const Reg r = is_f32(x) ? mul_add(n.value, -ln2, x) : reduce(x, n.value);
  const Reg power = power_of_two(n.low_bits);
  return mul_add(power, reduced_expm1(r), power - 1);
}

}  // namespace wick::loops::math
