#include "aten/elementary.h"

#include <cmath>
#include <numbers>

namespace wick {

Value aten::rsqrt(Value x) { return 1 / sqrt(x); }
Value aten::xlogy(Value x, Value y) { return where(equal(x, 0) & ~is_nan(y), 0, x * log(y)); }

Value aten::logaddexp(Value a, Value b) {
  return where(equal(a, b) & equal(abs(a), INFINITY), a, maximum(a, b) + log1p(exp(-abs(a - b))));
}

Value aten::logaddexp2(Value a, Value b) {
  const Value excess = log1p(formula(Arith::Exp2, -abs(a - b))) * std::numbers::log2e;
  return where(equal(a, b) & equal(abs(a), INFINITY), a, maximum(a, b) + excess);
}

Value aten::logit(Value x, std::optional<double> eps, DType common) {
  if (eps >= 0) {
    const Value low = rounded_to(number_like(x, *eps), common);
    x = where(x < low, low, minimum(x, rounded_to(1 - low, common)));
  }
  return log(x / (1 - x));
}

Value aten::logit_backward(Value grad, Value x, std::optional<double> eps, DType common) {
  const Value low = rounded_to(number_like(x, eps >= 0 ? *eps : 0), common);
  const Value high = rounded_to(1 - low, common);
  return where((x >= low) & (x <= high), grad / (x * (1 - x)), eps >= 0 ? 0 : NAN);
}

// The squares must neither overflow nor vanish, and an infinity beats a NaN.
Value aten::hypot(Value a, Value b) {
  const Value larger = maximum(abs(a), abs(b));
  const Value ratio = where(equal(larger, 0), 0, minimum(abs(a), abs(b)) / larger);
  return where(equal(abs(a), INFINITY) | equal(abs(b), INFINITY), INFINITY,
               larger * sqrt(mul_add(ratio, ratio, 1)));
}

Value aten::sinc(Value x) {
  const Value angle = x * std::numbers::pi;
  return where(equal(x, 0), 1, formula(Arith::Sin, angle) / angle);
}

}  // namespace wick
