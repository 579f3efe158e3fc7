#include "loops/math/conversions.h"

// 16-bit floats convert through integer operations, which every LLVM and processor can do.

namespace wick::loops {
namespace {

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;
constexpr int kExtraMantissaBits = 23 - 10;
constexpr int32_t kExponentGap = (127 - 15) << 23;

Reg as_bits(Reg value) { return value.builder->bitcast(value, DType::I32); }
Reg as_float(Reg bits) { return bits.builder->bitcast(bits, DType::F32); }

/// Drops the low `dropped` bits, with ties to even.
Reg round_off(Reg bits, int dropped) {
  return (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
}

Reg widen_f16(Reg bits) {
  const Reg magnitude = bits & 0x7fff;
  const Reg shifted = magnitude << kExtraMantissaBits;
  const Reg subnormal = as_bits(bits.builder->cast(magnitude, DType::F32) * 0x1p-24);
  const Reg finite = where(magnitude < 0x400, subnormal, shifted + kExponentGap);
  return where(magnitude >= 0x7c00, shifted | kInfinity, finite) | ((bits & 0x8000) << 16);
}

Reg narrow_f16(Reg value) {
  const Reg magnitude = as_bits(value) & kMagnitude;
  // The spacing of floats above 0.5 is that of f16's subnormals, so the addition rounds them.
  const Reg subnormal = as_bits(as_float(magnitude) + 0.5) - std::bit_cast<int32_t>(0.5F);
  const Reg normal = minimum(round_off(magnitude - kExponentGap, kExtraMantissaBits), 0x7c00);
  const Reg finite = where(magnitude < std::bit_cast<int32_t>(0x1p-14F), subnormal, normal);
  return where(is_nan(value), 0x7e00, finite) | ((as_bits(value) >> 16) & 0x8000);
}

}  // namespace

Reg convert(Reg value, DType dtype) {
  Builder& builder = *value.builder;
  if (value.dtype() == dtype) return value;
  if (is_half(value.dtype())) {
    const Reg bits = builder.cast(builder.bitcast(value, DType::I16), DType::I32);
    value = as_float(value.dtype() == DType::BF16 ? bits << 16 : widen_f16(bits));
  }
  value = builder.cast(value, arithmetic_type(dtype));
  if (!is_half(dtype)) return value;
  const Reg bits = dtype == DType::F16
                       ? narrow_f16(value)
                       : where(is_nan(value), 0x7fc0, round_off(as_bits(value), 16));
  return builder.bitcast(builder.cast(bits, DType::I16), dtype);
}

}  // namespace wick::loops
