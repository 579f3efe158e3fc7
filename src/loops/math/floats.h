// The anatomy of f32 and f64, and the small operations that every elementary function needs.
#pragma once

#include <cmath>
#include <limits>

#include "loops/builder.h"

namespace wick::loops::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline bool is_f32(Reg x) { return x.dtype() == DType::F32; }
inline int mantissa_bits(Reg x) { return is_f32(x) ? 23 : 52; }
inline int exponent_bias(Reg x) { return is_f32(x) ? 127 : 1023; }

inline Reg cast(Reg x, DType dtype) { return x.builder->cast(x, dtype); }
inline Reg as_bits(Reg x) { return x.builder->bitcast(x, is_f32(x) ? DType::I32 : DType::I64); }
inline Reg as_float(Reg bits) {
  return bits.builder->bitcast(bits, bits.dtype() == DType::I32 ? DType::F32 : DType::F64);
}

inline Reg abs(Reg x) { return formula(Arith::Abs, x); }
inline Reg sqrt(Reg x) { return formula(Arith::Sqrt, x); }

/// Keeps NaN.
inline Reg clamp(Reg x, double low, double high) { return minimum(maximum(x, low), high); }

inline Reg sign_bit(Reg x) { return as_bits(x) & as_bits(lift(x, -0.0)); }

/// Negates `x` where the sign bit of `sign` is set.
inline Reg times_sign(Reg x, Reg sign) { return as_float(as_bits(x) ^ sign_bit(sign)); }

/// Keeps the leading half of the significand, so that the result has an exact square.
inline Reg upper_half(Reg x) {
  return as_float(as_bits(x) & -(int64_t{1} << (mantissa_bits(x) / 2 + 1)));
}

/// An integer in two forms.
struct Rounded {
  Reg value;
  Reg low_bits;  // An integer whose lower half is that of value + offset, in two's complement.
};

/// The integer nearest to `x * factor`, which must be well below 2^mantissa_bits. Adding a number
/// whose last bit is worth 1 rounds and converts at once, on every instruction set.
inline Rounded round_product(Reg x, double factor, int offset = 0) {
  const double shifter = std::ldexp(1.5, mantissa_bits(x)) + offset;
  const Reg shifted = factor == 1 ? x + shifter : mul_add(x, factor, shifter);
  return {shifted - shifter, as_bits(shifted)};
}

/// The power of two whose exponent field is the low bits of `biased_exponent`.
inline Reg power_of_two(Reg biased_exponent) {
  return as_float(biased_exponent << mantissa_bits(as_float(biased_exponent)));
}

}  // namespace wick::loops::math
