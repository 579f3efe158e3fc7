#include "loops/math/angle_reduction.h"

#include <bit>
#include <numbers>

#include "loops/math/coefficients.h"
#include "loops/math/extended.h"

// An f32 can come within 2^-30 of a multiple of pi / 2, and an f64 within 2^-61, so that many more
// bits of pi are needed than the result has. Both types are reduced in f64.

namespace wick::loops::math {
namespace {

/// Below this, the number of quarter turns has exact products with the 29-bit parts of pi / 2.
constexpr double kHugeAngle = 0x1p24;

ReducedAngle narrow(Reg angle, Rounded quadrant, Reg remainder) {
  return {cast(quadrant.low_bits, is_f32(angle) ? DType::I32 : DType::I64),
          cast(remainder, angle.dtype())};
}

/// Subtracts the multiple of pi / 2 part by part (Cody and Waite's method).
ReducedAngle reduce_moderate(Reg angle) {
  const Reg x = cast(angle, DType::F64);
  const Rounded quadrant = round_product(x, 2 * std::numbers::inv_pi);
  const Reg n = quadrant.value;
  const auto parts = (is_f32(angle) ? kHalfPiInTwo : kHalfPiInFour).row_for(x);
  const Reg first = mul_add(n, -parts[0], x);
  if (is_f32(angle)) return narrow(angle, quadrant, mul_add(n, -parts[1], first));
  const Extended second = exact_ordered_sum(first, n * -parts[1]);
  const Extended third = exact_ordered_sum(second.high, n * -parts[2]);
  return narrow(angle, quadrant, third.high + mul_add(n, -parts[3], second.low + third.low));
}

Reg store_digits(Builder& builder, int count) {
  const Reg table = builder.scratch(DType::I32, count);
  for (int i = 0; i < count; ++i) {
    builder.store(builder.advance(table, i), builder.constant({DType::I32, kTwoOverPiDigits[i]}));
  }
  return table;
}

/// The whole ones are kept apart, which leaves the fraction all its bits.
struct QuarterTurns {
  Reg whole;
  Extended fraction;
};

QuarterTurns add_modulo_four(QuarterTurns sum, Reg term) {
  const auto round = [](Reg x) { return formula(Arith::Round, x); };
  const auto [high, error] = exact_sum(sum.fraction.high, mul_add(round(term * 0.25), -4, term));
  const Reg whole = round(high);
  return {sum.whole + whole, exact_ordered_sum(high - whole, sum.fraction.low + error)};
}

/// Multiplies a finite angle by only those digits of 2 / pi that matter: the earlier ones add whole
/// turns, and the later ones too little (Payne and Hanek's method).
ReducedAngle reduce_huge(Reg angle) {
  Builder& builder = *angle.builder;
  const Reg x = cast(angle, DType::F64);
  // Enough for the angle's bits, the bits that may cancel, and the result's.
  const int digits_used = is_f32(angle) ? 5 : 9;
  // The angle is a multiple of 4 * 2^(exponent - spent_bits).
  const int spent_bits = mantissa_bits(angle) + 2;
  const int most_skipped = (exponent_bias(angle) - spent_bits) / kDigitBits;
  const Reg digits = store_digits(builder, most_skipped + digits_used);

  const Reg exponent = cast(as_bits(x) >> mantissa_bits(x), DType::I32) - exponent_bias(x);
  const Reg skipped = cast(maximum(exponent - spent_bits, 0) / kDigitBits, DType::I64);
  const Reg zero = builder.splat(lift(x, 0), x.lanes());
  const Regs result = builder.loop(
      builder.index(0), builder.index(digits_used), 1,
      {zero, zero, zero, x * power_of_two(exponent_bias(x) - skipped * kDigitBits)},
      [&](Reg position, const Regs& state) -> Regs {
        const Reg address = builder.advance(digits, skipped + position);
        const Reg digit = cast(builder.reload(address, x.lanes()), DType::F64);
        const Reg scaled = state[3] * std::ldexp(1, -kDigitBits);
        // Half an f64 times a digit is exact, and an f32 fits in the upper half.
        const Reg upper = upper_half(scaled);
        QuarterTurns sum = add_modulo_four({state[0], {state[1], state[2]}}, upper * digit);
        if (!is_f32(angle)) sum = add_modulo_four(sum, (scaled - upper) * digit);
        return {sum.whole, sum.fraction.high, sum.fraction.low, scaled};
      });
  const auto [high, low] = product({result[1], result[2]}, extended_constant(x, kHalfPi));
  return narrow(angle, round_product(result[0], 1), high + low);
}

/// 1 if any lane may be set, and otherwise 0. Folding by halves needs a power of two.
Reg passes_needed(Reg mask) {
  if (!std::has_single_bit(static_cast<unsigned>(mask.lanes()))) return mask.builder->index(1);
  return cast(mask.builder->fold(Arith::Or, mask), DType::I64);
}

}  // namespace

ReducedAngle reduce_angle(Reg angle) {
  Builder& builder = *angle.builder;
  const auto is_huge = [](Reg x) { return (x >= kHugeAngle) & (x < kInfinity); };
  const ReducedAngle moderate = reduce_moderate(angle);
  // The angle enters as a loop variable, so that the work on it is not hoisted out of the branch.
  const Regs result = builder.loop(
      builder.index(0), passes_needed(angle >= kHugeAngle), 1,
      {moderate.quadrant, moderate.remainder, angle}, [&](Reg, const Regs& state) -> Regs {
        const Reg mask = is_huge(state[2]);
        const ReducedAngle huge = reduce_huge(where(mask, state[2], kHugeAngle));
        return {where(mask, huge.quadrant, state[0]), where(mask, huge.remainder, state[1]),
                state[2]};
      });
  return {result[0], result[1]};
}

}  // namespace wick::loops::math
