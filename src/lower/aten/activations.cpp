#include "aten/activations.h"

#include <numbers>

namespace wick {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// The tanh form of GELU is x * logistic(2 * u), with u = kGeluScale * (x + kGeluCubic * x^3).
constexpr double kGeluScale = sqrt2 * inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

bool uses_tanh(std::string_view approximate) {
  require(approximate == "none" || approximate == "tanh");
  return approximate == "tanh";
}

Value gelu_gate(Value x, bool uses_tanh) {
  if (uses_tanh) return logistic(x * mul_add(x * x, 2 * kGeluScale * kGeluCubic, 2 * kGeluScale));
  return mul_add(erf(x * (1 / sqrt2)), 0.5, 0.5);
}

Value softplus_of(Value x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

}  // namespace

Value aten::relu(Value x) { return maximum(x, 0); }
Value aten::threshold(Value x, Value limit, Value value) { return where(x <= limit, value, x); }
Value aten::threshold_backward(Value grad, Value x, Value limit) {
  return where(x <= limit, 0, grad);
}

Value aten::leaky_relu(Value x, Value slope) { return where(x > 0, x, x * slope); }
Value aten::leaky_relu_backward(Value grad, Value x, Value slope, bool /*self_is_result*/) {
  return where(x > 0, grad, grad * slope);
}

Value aten::hardtanh(Value x, Value low, Value high) { return minimum(maximum(x, low), high); }
Value aten::hardtanh_backward(Value grad, Value x, Value low, Value high) {
  return where((x > low) & (x < high), grad, 0);
}

Value aten::hardsigmoid(Value x) { return clamped(x + 3, 0, 6) * (1.0 / 6); }
Value aten::hardsigmoid_backward(Value grad, Value x) {
  // Eager's sixth is a float, even for doubles.
  return where(abs(x) < 3, grad * double{1.0F / 6}, 0);
}

Value aten::hardswish(Value x) { return x * hardsigmoid(x); }
Value aten::hardswish_backward(Value grad, Value x) {
  return where(x <= -3, 0, where(x < 3, grad * mul_add(x, 1.0 / 3, 0.5), grad));
}

Value aten::hardshrink(Value x, Value lambd) { return where(abs(x) <= lambd, 0, x); }
Value aten::hardshrink_backward(Value grad, Value x, Value lambd) {
  return where(abs(x) <= lambd, 0, grad);
}

Value aten::softshrink(Value x, Value lambd) {
  return where(x > lambd, x - lambd, where(x < -lambd, x + lambd, x * 0));
}

Value aten::sigmoid(Value x) { return logistic(x); }
Value aten::sigmoid_backward(Value grad, Value y) { return grad * (1 - y) * y; }
Value aten::tanh_backward(Value grad, Value y) { return grad * (1 - y * y); }

Value aten::silu(Value x) { return x / (1 + exp(-x)); }
Value aten::silu_backward(Value grad, Value x) {
  const Value gate = logistic(x);
  return grad * gate * mul_add(x, 1 - gate, 1);
}

Value aten::gelu(Value x, std::string_view approximate) {
  return x * gelu_gate(x, uses_tanh(approximate));
}

Value aten::gelu_backward(Value grad, Value x, std::string_view approximate) {
  const Value gate = gelu_gate(x, uses_tanh(approximate));
  const Value slope =
      uses_tanh(approximate)
          ? gate * (1 - gate) * mul_add(x * x, 6 * kGeluScale * kGeluCubic, 2 * kGeluScale)
          : exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
  return grad * mul_add(x, slope, gate);
}

Value aten::elu(Value x, Value alpha, Value scale, Value input_scale) {
  return where(x < 0, expm1(x * input_scale) * (alpha * scale), x * scale);
}

Value aten::elu_backward(Value grad, Value alpha, Value scale, Value input_scale, bool is_result,
                         Value x) {
  const Value curve = is_result ? x + alpha * scale : alpha * scale * exp(x * input_scale);
  return grad * where(x <= 0, input_scale * curve, scale);
}

Value aten::softplus(Value x, Value beta, Value threshold) {
  const Value scaled = x * beta;
  return where(scaled > threshold, x, log1p(exp(scaled)) / beta);
}

Value aten::softplus_backward(Value grad, Value x, Value beta, Value threshold) {
  return where(x * beta > threshold, grad, grad * logistic(x * beta));
}

Value aten::mish(Value x) { return x * tanh(softplus_of(x)); }
Value aten::mish_backward(Value grad, Value x) {
  const Value gate = tanh(softplus_of(x));
  return grad * (gate + x * logistic(x) * (1 - gate * gate));
}

Results aten::log_sigmoid_forward(Value x) {
  const Value buffer = exp(-abs(x));
  return {minimum(x, 0) - log1p(buffer), buffer};
}

Value aten::log_sigmoid_backward(Value grad, Value x, Value buffer) {
  return grad * where(x < 0, 1, buffer) / (1 + buffer);
}

Value aten::prelu_kernel(Value x, Value weight) { return leaky_relu(x, weight); }
Results aten::prelu_kernel_backward(Value grad, Value x, Value weight) {
  return {where(x > 0, grad, grad * weight), where(x > 0, 0, grad * x)};
}

Value aten::glu(Value x, int64_t dim) {
  const Extent half = x.size(dim) / 2;
  return slice(x, dim, 0, half) * logistic(slice(x, dim, half, half));
}

Value aten::glu_backward(Value grad, Value x, int64_t dim) {
  require(x.rank() > 0 && x.size(axis_of(dim, x.rank())) % 2 == 0);
  const Extent half = x.size(dim) / 2;
  const Value gate = logistic(slice(x, dim, half, half));
  return concat({grad * gate, grad * slice(x, dim, 0, half) * gate * (1 - gate)}, dim);
}

Value aten::native_dropout_backward(Value grad, Value mask, double scale) {
  return grad * cast(mask, grad.dtype()) * scale;
}

}  // namespace wick
