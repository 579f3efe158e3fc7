// Tables of constants, and their evaluation as polynomials.
#pragma once

#include <initializer_list>
#include <span>

#include "loops/math/floats.h"

namespace wick::loops::math {

/// A row of constants for each type that needs one.
struct Table {
  std::initializer_list<double> f32 = {};
  std::initializer_list<double> f64 = {};

  std::span<const double> row_for(Reg x) const { return is_f32(x) ? f32 : f64; }
};

/// The coefficients run from the constant term up.
Reg polynomial(Reg x, const Table& coefficients);

/// x + x^3 P(x^2). The leading term is exact, so the error of P hardly counts.
Reg odd_polynomial(Reg x, const Table& coefficients);

}  // namespace wick::loops::math
