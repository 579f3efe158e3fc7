#include "loops/math/logarithm.h"

#include <numbers>

#include "loops/math/coefficients.h"
#include "loops/math/extended.h"

namespace wick::loops::math {
namespace {

using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e, std::numbers::sqrt2;

Decomposed decompose_normal(Reg x) {
  // Counting from sqrt(1/2) makes the exponent field step there, and not at 1.
  const Reg origin = as_bits(lift(x, sqrt2 / 2));
  const Reg offset = as_bits(x) - origin;
  const Reg mantissa = offset & ((int64_t{1} << mantissa_bits(x)) - 1);
  // Only AVX-512 converts vectors of i64.
  const Reg exponent = cast(offset >> mantissa_bits(x), DType::I32);
  return {cast(exponent, x.dtype()), as_float(mantissa + origin) - 1};
}

/// log1p(f), for the fraction of a decomposed number.
Reg reduced_log1p(Reg f) {
  if (is_f32(f)) return mul_add(f * f, polynomial(f, kLog1p), f);
  // In f64 a division is cheaper than the 14 terms that it saves. 1 + f = (1 + s) / (1 - s), and
  // writing 2 s as f - s f keeps the leading term exact.
  const Reg s = f / (f + 2);
  const Reg square = s * s;
  return mul_add(s, mul_add(square, polynomial(square, kLogOfRatio), -f), f);
}

}  // namespace

Decomposed decompose(Reg x) {
  const Reg subnormal = x < std::ldexp(1, 1 - exponent_bias(x));
  const int shift = mantissa_bits(x);
  const auto [exponent, fraction] = decompose_normal(where(subnormal, x * std::ldexp(1, shift), x));
  return {where(subnormal, exponent - shift, exponent), fraction};
}

Reg with_special_logarithms(Reg x, Reg logarithm) {
  const Reg not_positive = where(equal(x, 0), lift(logarithm, -kInfinity), kNan);
  return where(x > 0, where(x < kInfinity, logarithm, kInfinity), not_positive);
}

Reg log(Reg x) {
  const auto [exponent, fraction] = decompose(x);
  return with_special_logarithms(x, mul_add(exponent, ln2, reduced_log1p(fraction)));
}

Reg log2(Reg x) {
  const auto [exponent, fraction] = decompose(x);
  return with_special_logarithms(x, mul_add(reduced_log1p(fraction), log2e, exponent));
}

Reg log10(Reg x) {
  const auto [exponent, fraction] = decompose(x);
  // With the constant in two parts, powers of ten give whole numbers.
  const auto [high, low] = extended_constant(x, kLog10Of2);
  const Reg rest = mul_add(reduced_log1p(fraction), log10e, exponent * low);
  return with_special_logarithms(x, mul_add(exponent, high, rest));
}

Reg log1p(Reg x) {
  const Reg sum = x + 1;
  const auto [exponent, fraction] = decompose_normal(sum);
  // What the sum rounded away, times the slope of the logarithm.
  const Reg correction = (x - (sum - 1)) / sum;
  const Reg logarithm = mul_add(exponent, ln2, reduced_log1p(fraction) + correction);
  return where(equal(x, 0), x, with_special_logarithms(sum, logarithm));
}

}  // namespace wick::loops::math
