// Numbers of twice a type's precision, for the few steps where one rounding would be too many.
#pragma once

#include "loops/math/polynomial.h"

namespace wick::loops::math {

/// The unevaluated sum high + low.
struct Extended {
  Reg high;
  Reg low;
};

/// A constant of two parts, in the type of `model`.
inline Extended extended_constant(Reg model, const Table& parts) {
  return {lift(model, parts.row_for(model)[0]), lift(model, parts.row_for(model)[1])};
}

inline Extended exact_sum(Reg a, Reg b) {
  const Reg sum = a + b;
  const Reg share_of_b = sum - a;
  return {sum, (a - (sum - share_of_b)) + (b - share_of_b)};
}

/// Half the work of `exact_sum`, when `large` is a multiple of the last bit of `small`.
inline Extended exact_ordered_sum(Reg large, Reg small) {
  const Reg sum = large + small;
  return {sum, (large - sum) + small};
}

inline Extended exact_product(Reg a, Reg b) {
  const Reg rounded = a * b;
  return {rounded, formula(Arith::Fma, a, b, -rounded)};
}

inline Extended ordered_sum(Extended large, Extended small) {
  const auto [high, error] = exact_ordered_sum(large.high, small.high);
  return {high, error + (large.low + small.low)};
}

inline Extended product(Extended a, Reg b) {
  const auto [high, error] = exact_product(a.high, b);
  return {high, mul_add(a.low, b, error)};
}

inline Extended product(Extended a, Extended b) {
  const auto [high, low] = product(a, b.high);
  return {high, mul_add(a.high, b.low, low)};
}

}  // namespace wick::loops::math
