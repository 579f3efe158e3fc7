#include "loops/math/trigonometric.h"

#include "loops/math/angle_reduction.h"
#include "loops/math/coefficients.h"
#include "loops/math/extended.h"

namespace wick::loops::math {
namespace {

Reg is_odd(Reg integer) { return unequal(integer & 1, 0); }

/// sin(quadrant * pi / 2 + r)
Reg sine(Reg quadrant, Reg r) {
  const Reg square = r * r;
  const Reg cosine = mul_add(square, polynomial(square, kCos), 1);
  const Reg second_half_turn = quadrant << (8 * size_of(r.dtype()) - 2);
  return times_sign(where(is_odd(quadrant), cosine, odd_polynomial(r, kSin)),
                    as_float(second_half_turn));
}

/// count * pi / 2 - angle, for a count of 1 or 2.
Reg quarter_turns_minus(int count, Reg angle) {
  const auto [high, low] = extended_constant(angle, kHalfPi);
  return (high * count - angle) + low * count;
}

/// asin(a) up to 1/2. Beyond, where its slope grows without bound, acos(a) / 2.
struct Arc {
  Reg is_steep;
  Reg angle;
};

Arc arc_of(Reg a) {
  const Reg is_steep = a > 0.5;
  const Reg square = where(is_steep, mul_add(a, -0.5, 0.5), a * a);
  const Reg s = where(is_steep, sqrt(square), a);
  return {is_steep, mul_add(s, square * polynomial(square, kAsin), s)};
}

/// atan(t), or atan(1 / t) where `inverted` holds, for t from 0 to 1.
Reg arctangent(Reg t, Reg inverted) {
  const Reg angle = odd_polynomial(t, kAtan);
  return where(inverted, quarter_turns_minus(1, angle), angle);
}

}  // namespace

Reg sin(Reg x) {
  const auto [quadrant, r] = reduce_angle(abs(x));
  return times_sign(sine(quadrant, r), x);
}

Reg cos(Reg x) {
  const auto [quadrant, r] = reduce_angle(abs(x));
  return sine(quadrant + 1, r);
}

Reg tan(Reg x) {
  const auto [quadrant, r] = reduce_angle(abs(x));
  const Reg tangent = odd_polynomial(r, kTan);
  return times_sign(where(is_odd(quadrant), -1 / tangent, tangent), x);
}

Reg asin(Reg x) {
  const auto [is_steep, angle] = arc_of(abs(x));
  return times_sign(where(is_steep, quarter_turns_minus(1, angle + angle), angle), x);
}

Reg acos(Reg x) {
  const auto [is_steep, angle] = arc_of(abs(x));
  const Reg near_ends = where(x < 0, quarter_turns_minus(2, angle + angle), angle + angle);
  return where(is_steep, near_ends, quarter_turns_minus(1, times_sign(angle, x)));
}

Reg atan(Reg x) {
  const Reg a = abs(x);
  return times_sign(arctangent(where(a > 1, 1 / a, a), a > 1), x);
}

Reg atan2(Reg y, Reg x) {
  const Reg rise = abs(y);
  const Reg run = abs(x);
  const Reg is_steep = rise > run;
  const Reg quotient = where(is_steep, run, rise) / where(is_steep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Reg slope = where(equal(rise, run), where(equal(run, 0), run, 1), quotient);
  const Reg angle = arctangent(slope, is_steep);
  return times_sign(where(as_bits(x) < 0, quarter_turns_minus(2, angle), angle), y);
}

}  // namespace wick::loops::math
