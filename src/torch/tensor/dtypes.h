// Between PyTorch's element types and scalars, and the core's.
#pragma once

#include <c10/core/Scalar.h>
#include <c10/core/ScalarType.h>

#include <algorithm>
#include <optional>

#include "ir/dtype.h"

namespace wick::bridge {

/// In the order of DType.
inline constexpr std::array kScalarTypes = {c10::kBool,  c10::kByte,  c10::kChar, c10::kShort,
                                            c10::kInt,   c10::kLong,  c10::kHalf, c10::kBFloat16,
                                            c10::kFloat, c10::kDouble};

inline c10::ScalarType scalar_type_of(DType dtype) { return kScalarTypes[static_cast<int>(dtype)]; }

inline std::optional<DType> dtype_of(c10::ScalarType type) {
  const auto* found = std::find(kScalarTypes.begin(), kScalarTypes.end(), type);
  if (found == kScalarTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kScalarTypes.begin());
}

/// What a trace holds it as. A complex number is two reals there.
inline std::optional<DType> held_dtype_of(c10::ScalarType type) {
  return dtype_of(c10::toRealValueType(type));
}

inline Literal literal_of(const c10::Scalar& number, DType dtype) {
  return {dtype, is_float(dtype) ? std::bit_cast<int64_t>(number.toDouble()) : number.toLong()};
}

inline c10::Scalar scalar_of(Literal literal) {
  if (literal.dtype == DType::Bool) return literal.bits != 0;
  return is_float(literal.dtype) ? c10::Scalar(literal.as_real()) : c10::Scalar(literal.bits);
}

}  // namespace wick::bridge
