// The operations on single elements, shared by the graph and the loop-level IR.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ir/dtype.h"

namespace wick {

/// Operands have one type, which is also the result's, except where a comment says otherwise.
enum class Arith : uint8_t {
  Add,     // Integers wrap around. On bool, or.
  Sub,     //
  Mul,     // On bool, and.
  Div,     // Integers truncate, and a zero divisor gives an arbitrary value but no trap.
  Rem,     // Has the dividend's sign. A zero divisor is treated as by Div.
  Fma,     // a * b + c, rounded once.
  MulAdd,  // a * b + c, rounded once where the processor can.
  Neg,
  Abs,
  Min,  // NaN if either operand is; otherwise the first operand on a tie.
  Max,
  And,
  Or,
  Xor,
  Shl,  // The count is taken modulo the width.
  Shr,  // Keeps the sign of signed types.
  Eq,   // Comparisons give bool.
  Ne,
  Lt,
  Le,
  Select,   // The first operand is bool.
  Cast,     // To any type.
  Bitcast,  // To a type of the same size.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  // Halves go to even.
  // The elementary functions, which loops/math/vector_math.h expands into the operations above.
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Erfinv,
  Atan2,
  Pow,
};

inline constexpr std::array<std::string_view, static_cast<int>(Arith::Pow) + 1> kArithNames = {
    "add",   "sub",   "mul",    "div",   "rem",     "fma",   "muladd", "neg",   "abs",
    "min",   "max",   "and",    "or",    "xor",     "shl",   "shr",    "eq",    "ne",
    "lt",    "le",    "select", "cast",  "bitcast", "sqrt",  "floor",  "ceil",  "trunc",
    "round", "exp",   "exp2",   "expm1", "log",     "log2",  "log10",  "log1p", "sin",
    "cos",   "tan",   "asin",   "acos",  "atan",    "sinh",  "cosh",   "tanh",  "asinh",
    "acosh", "atanh", "erf",    "erfc",  "erfinv",  "atan2", "pow"};

constexpr std::string_view name_of(Arith arith) { return kArithNames[static_cast<int>(arith)]; }
constexpr bool is_elementary(Arith arith) { return arith >= Arith::Exp; }
constexpr bool is_comparison(Arith arith) { return arith >= Arith::Eq && arith <= Arith::Le; }
constexpr bool is_conversion(Arith arith) {
  return arith == Arith::Cast || arith == Arith::Bitcast;
}

constexpr int arity(Arith arith) {
  if (arith == Arith::Fma || arith == Arith::MulAdd || arith == Arith::Select) return 3;
  if (arith == Arith::Neg || arith == Arith::Abs) return 1;
  return arith <= Arith::Le || arith >= Arith::Atan2 ? 2 : 1;
}

/// The value that leaves a reduction by `combine` (add, mul, min or max) unchanged.
inline Literal identity_of(Arith combine, DType dtype) {
  if (combine == Arith::Min) return Literal::highest(dtype);
  if (combine == Arith::Max) return Literal::lowest(dtype);
  return Literal::integer(dtype, combine == Arith::Mul ? 1 : 0);
}

}  // namespace wick
