#include "aten/arithmetic.h"

#include <cmath>

namespace wick {
namespace {

Value rounded(Arith how, Value x) { return is_float(x.dtype()) ? formula(how, x) : x; }

Value as_integer(Value x) { return bitcast(x, x.dtype() == DType::F32 ? DType::I32 : DType::I64); }

/// Eager raises where an integer is divided by zero.
Value divisor(Value b, Value a) {
  if (!is_float(b.dtype()) && a.numel() != 0) check(unequal(b, 0));
  return b;
}

/// Whether a truncated division with this remainder has rounded upwards.
Value rounded_up(Value remainder, Value b) {
  return unequal(remainder, 0) & unequal(remainder < 0, b < 0);
}

}  // namespace

Value aten::add(Value a, Value b, Value alpha) {
  return is_float(a.dtype()) ? mul_add(b, alpha, a) : a + b * alpha;
}
Value aten::sub(Value a, Value b, Value alpha) { return a - b * alpha; }

Value aten::div(Value a, Value b, std::optional<std::string_view> rounding_mode) {
  if (!rounding_mode) return a / b;
  return rounding_mode == "floor" ? floor_divide(a, b) : rounded(Arith::Trunc, a / divisor(b, a));
}

// The quotient comes from the exact remainder, so that a == (a // b) * b + a % b.
Value aten::floor_divide(Value a, Value b) {
  const Value remainder = a % divisor(b, a);
  const Value correction = cast(rounded_up(remainder, b), a.dtype());
  if (!is_float(a.dtype())) return a / b - correction;
  const Value quotient = formula(Arith::Round, (a - remainder) / b - correction);
  return where(equal(b, 0), a / b, where(equal(quotient, 0), copysign(quotient, a / b), quotient));
}

Value aten::fmod(Value a, Value b) { return a % divisor(b, a); }

Value aten::remainder(Value a, Value b) {
  const Value truncated = fmod(a, b);
  return where(rounded_up(truncated, b), truncated + b, truncated);
}

Value aten::sign(Value x) {
  return x.dtype() == DType::Bool ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Value aten::signbit(Value x) { return (is_float(x.dtype()) ? as_integer(x) : x) < 0; }
Value aten::copysign(Value x, Value sign) { return where(signbit(sign), -abs(x), abs(x)); }
Value aten::reciprocal(Value x) { return 1 / x; }
Value aten::addcmul(Value x, Value a, Value b, Value value) { return x + value * a * b; }
Value aten::addcdiv(Value x, Value a, Value b, Value value) { return x + value * a / b; }

// Starting from the nearer end gives each end exactly.
Value aten::lerp(Value start, Value end, Value weight) {
  const Value is_near_start = abs(weight) < 0.5;
  return mul_add(where(is_near_start, weight, weight - 1), end - start,
                 where(is_near_start, start, end));
}

Value aten::pow(Value base, Value exponent) {
  if (is_float(base.dtype())) return formula(Arith::Pow, base, exponent);
  const int bits = 8 * size_of(base.dtype());
  Value power = number_like(base, 1);
  Value square = base;
  for (int bit = 0; bit < bits; ++bit, square = square * square) {
    power = where(unequal((exponent >> bit) & 1, 0), power * square, power);
  }
  // Only 1 and -1 have integer reciprocals, and for them the exponent's lowest bit decides.
  return where((exponent < 0) & unequal(abs(base), 1), 0, power);
}

Value aten::pow_constant(Value x, Value exponent, DType common) {
  const Value literal = exponent.node().op == Op::Constant ? exponent : exponent.operand(0);
  const double power = literal.known().value();
  if (power == 0) return broadcast(number_like(x, 1), x.shape());
  if (power == 1) return x;
  if (power == 2) return x * x;
  if (power == 3) return x * x * x;
  if (power == 0.5) return sqrt(x);
  if (power == -0.5) return 1 / sqrt(x);
  if (power == -1) return 1 / x;
  if (power == -2) return 1 / (x * x);
  return pow(x, cast(cast(exponent, common), x.dtype()));
}

Value aten::fmax(Value a, Value b) { return where(is_nan(a) | (a < b), b, a); }
Value aten::fmin(Value a, Value b) { return where(is_nan(a) | (b < a), b, a); }

Value aten::clamp(Value x, OptionalValue low, OptionalValue high) {
  if (low) x = maximum(x, *low);
  return high ? minimum(x, *high) : x;
}

Value aten::clamp_by_tensors(Value x, OptionalValue low, OptionalValue high) {
  require(x.dtype() != DType::Bool || !low || !high);
  return clamp(x, low, high);
}

Value aten::floor(Value x) { return rounded(Arith::Floor, x); }
Value aten::ceil(Value x) { return rounded(Arith::Ceil, x); }
Value aten::trunc(Value x) { return rounded(Arith::Trunc, x); }
Value aten::round(Value x) { return rounded(Arith::Round, x); }
Value aten::frac(Value x) { return x - trunc(x); }

Value aten::nan_to_num(const ResultType& result, Value x, std::optional<double> nan,
                       std::optional<double> posinf, std::optional<double> neginf) {
  if (!is_float(x.dtype())) return x;
  const double largest = largest_finite(result.dtype);
  Value replaced = where(is_nan(x), nan.value_or(0), x);
  replaced = where(equal(x, INFINITY), posinf.value_or(largest), replaced);
  return where(equal(x, -INFINITY), neginf.value_or(-largest), replaced);
}

Value aten::round(Value x, int64_t decimals) {
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
}

Value aten::heaviside(Value x, Value at_zero) {
  return where(equal(x, 0), at_zero, cast(x > 0, x.dtype()));
}

}  // namespace wick
