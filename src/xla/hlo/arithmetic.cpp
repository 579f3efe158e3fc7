#include "xla/hlo/arithmetic.h"

#include <cmath>

#include "support/error.h"
#include "xla/hlo/operations.h"

namespace wick::xla {
namespace {

/// Empty unless one operation does it.
std::string_view operation_for(Arith arith, DType dtype) {
  const bool is_bool = dtype == DType::Bool;
  // clang-format off
  switch (arith) {
    case Arith::Add: return is_bool ? "stablehlo.or" : "stablehlo.add";
    case Arith::Sub: return is_bool ? "stablehlo.xor" : "stablehlo.subtract";
    case Arith::Mul: return is_bool ? "stablehlo.and" : "stablehlo.multiply";
    case Arith::Div: return "stablehlo.divide";
    case Arith::Rem: return "stablehlo.remainder";
    case Arith::Neg: return "stablehlo.negate";
    case Arith::Abs: return is_unsigned(dtype) ? "" : "stablehlo.abs";
    case Arith::Min: return is_bool ? "stablehlo.and" : "stablehlo.minimum";
    case Arith::Max: return is_bool ? "stablehlo.or" : "stablehlo.maximum";
    case Arith::And: return "stablehlo.and";
    case Arith::Or: return "stablehlo.or";
    case Arith::Xor: return "stablehlo.xor";
    case Arith::Select: return "stablehlo.select";
    case Arith::Sqrt: return "stablehlo.sqrt";
    case Arith::Floor: return "stablehlo.floor";
    case Arith::Ceil: return "stablehlo.ceil";
    case Arith::Round: return "stablehlo.round_nearest_even";
    case Arith::Exp: return "stablehlo.exponential";
    case Arith::Expm1: return "stablehlo.exponential_minus_one";
    case Arith::Log: return "stablehlo.log";
    case Arith::Log1p: return "stablehlo.log_plus_one";
    case Arith::Sin: return "stablehlo.sine";
    case Arith::Cos: return "stablehlo.cosine";
    case Arith::Tan: return "stablehlo.tan";
    case Arith::Asin: return "chlo.asin";
    case Arith::Acos: return "chlo.acos";
    case Arith::Atan: return "chlo.atan";
    case Arith::Sinh: return "chlo.sinh";
    case Arith::Cosh: return "chlo.cosh";
    case Arith::Tanh: return "stablehlo.tanh";
    case Arith::Asinh: return "chlo.asinh";
    case Arith::Acosh: return "chlo.acosh";
    case Arith::Atanh: return "chlo.atanh";
    case Arith::Erf: return "chlo.erf";
    case Arith::Erfc: return "chlo.erfc";
    case Arith::Erfinv: return "chlo.erf_inv";
    case Arith::Atan2: return "stablehlo.atan2";
    case Arith::Pow: return "stablehlo.power";
    default: return "";
  }
  // clang-format on
}

Tensor filled_with(const Tensor& model, Literal literal) {
  return broadcast(constant(*model.function, literal), model.shape);
}

Tensor real_like(const Tensor& model, double number) {
  return filled_with(model, Literal::real(model.dtype, number));
}

Tensor plain(std::string_view op, const Tensors& operands) {
  const Tensor& last = operands.back();
  return last.function->add(op, operands, last.dtype, last.shape);
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype == dtype ? x : x.function->add("stablehlo.convert", {x}, dtype, x.shape);
}

Tensor compare(const char* direction, const Tensors& operands) {
  const Tensor& a = operands[0];
  return a.function->add(
      "stablehlo.compare", operands, DType::Bool, a.shape,
      text("comparison_direction = #stablehlo<comparison_direction ", direction, '>'));
}

Tensor shift(std::string_view op, const Tensor& x, const Tensor& by) {
  return plain(op, {x, elementwise(Arith::And, {by, filled(by, 8 * size_of(x.dtype) - 1)})});
}

/// In float64, so that a power of the base gives a whole number in float32.
Tensor logarithm(const Tensor& x, double base) {
  const Tensor natural = elementwise(Arith::Log, {converted(x, DType::F64)});
  return converted(elementwise(Arith::Div, {natural, real_like(natural, std::log(base))}), x.dtype);
}

Tensor multiply_add(const Tensors& x, DType wide) {
  const Tensor product = elementwise(Arith::Mul, {converted(x[0], wide), converted(x[1], wide)});
  return converted(elementwise(Arith::Add, {product, converted(x[2], wide)}), x[2].dtype);
}

/// As eager does on x86-64, where XLA would saturate: what the wide type cannot hold gives its
/// lowest value, and a narrow type wraps around.
Tensor to_integer(const Tensor& x, DType dtype) {
  const DType wide = dtype == DType::I64 || dtype == DType::U8 ? DType::I64 : DType::I32;
  const Tensor limit = real_like(x, std::ldexp(1, 8 * size_of(wide) - 1));
  const Tensor fits = elementwise(Arith::Lt, {elementwise(Arith::Abs, {x}), limit});
  const Tensor whole = converted(x, wide);
  return converted(
      elementwise(Arith::Select, {fits, whole, filled_with(whole, Literal::lowest(wide))}), dtype);
}

}  // namespace

Tensor elementwise(Arith arith, const Tensors& operands) {
  const Tensor& x = operands[0];
  if (const std::string_view op = operation_for(arith, operands.back().dtype); !op.empty())
    return plain(op, operands);
  switch (arith) {
    case Arith::Fma:
      return multiply_add(operands, x.dtype == DType::F32 ? DType::F64 : x.dtype);
    case Arith::MulAdd:
      return multiply_add(operands, x.dtype);
    case Arith::Abs:
      return x;
    case Arith::Shl:
      return shift("stablehlo.shift_left", x, operands[1]);
    case Arith::Shr:
      return shift(is_unsigned(x.dtype) ? "stablehlo.shift_right_logical"
                                        : "stablehlo.shift_right_arithmetic",
                   x, operands[1]);
    case Arith::Eq:
      return compare("EQ", operands);
    case Arith::Ne:
      return compare("NE", operands);
    case Arith::Lt:
      return compare("LT", operands);
    case Arith::Le:
      return compare("LE", operands);
    case Arith::Trunc:
      return elementwise(Arith::Select,
                         {elementwise(Arith::Lt, {x, filled(x, 0)}), elementwise(Arith::Ceil, {x}),
                          elementwise(Arith::Floor, {x})});
    case Arith::Exp2:
      return elementwise(Arith::Pow, {filled(x, 2), x});
    case Arith::Log2:
      return logarithm(x, 2);
    case Arith::Log10:
      return logarithm(x, 10);
    default:
      fail("StableHLO has no operation for ", name_of(arith));
  }
}

/// 16-bit floats go by way of float32, as eager's do, and so round twice.
Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype == dtype) return x;
  const Tensor wide = converted(x, arithmetic_type(x.dtype));
  if (dtype == DType::Bool) return elementwise(Arith::Ne, {wide, filled(wide, 0)});
  if (is_float(x.dtype) && !is_float(dtype)) return to_integer(wide, dtype);
  return converted(converted(wide, arithmetic_type(dtype)), dtype);
}

/// To StableHLO a bool has one bit.
Tensor bitcast(const Tensor& x, DType dtype) {
  if (x.dtype == dtype || x.dtype == DType::Bool || dtype == DType::Bool) return convert(x, dtype);
  return x.function->add("stablehlo.bitcast_convert", {x}, dtype, x.shape);
}

Tensor filled(const Tensor& model, int64_t number) {
  return filled_with(model, Literal::integer(model.dtype, number));
}

std::string combiner(std::optional<Arith> combine, DType dtype) {
  const std::string type = type_text(dtype, {});
  const std::string step = !combine ? ""
                                    : text("%c = \"", operation_for(*combine, dtype),
                                           "\"(%a, %b) : (", type, ", ", type, ") -> ", type, ' ');
  return text("^bb0(%a: ", type, ", %b: ", type, "): ", step, "\"stablehlo.return\"(",
              combine ? "%c" : "%b", ") : (", type, ") -> ()");
}

}  // namespace wick::xla
