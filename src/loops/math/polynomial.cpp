#include "loops/math/polynomial.h"

namespace wick::loops::math {
namespace {

// Taking terms in pairs halves the chain of dependent instructions, which is what limits long
// polynomials, but costs a multiplication and rounds more. So the lowest terms, which decide the
// error, go one by one, and so do short polynomials.
constexpr size_t kUnpairedTerms = 2;
constexpr size_t kFewestTermsToPair = 8;

}  // namespace

Reg polynomial(Reg x, const Table& coefficients) {
  const std::span<const double> terms = coefficients.row_for(x);
  size_t left = terms.size();
  const auto take_one = [&] { return lift(x, terms[--left]); };
  const auto take_pair = [&] {
    left -= 2;
    return mul_add(x, terms[left + 1], terms[left]);
  };

  Reg sum = left % 2 == 0 ? take_pair() : take_one();
  if (terms.size() >= kFewestTermsToPair) {
    while (left > kUnpairedTerms) sum = mul_add(sum, x * x, take_pair());
  }
  while (left > 0) sum = mul_add(sum, x, take_one());
  return sum;
}

Reg odd_polynomial(Reg x, const Table& coefficients) {
  const Reg square = x * x;
  return mul_add(x, square * polynomial(square, coefficients), x);
}

}  // namespace wick::loops::math
