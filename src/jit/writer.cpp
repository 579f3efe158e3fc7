#include "jit/writer.h"

#include "support/error.h"

namespace wick::jit {

LLVMTypeRef Writer::type(DType dtype, int lanes) const {
  LLVMTypeRef element =
      LLVMIntTypeInContext(context_, dtype == DType::Bool ? 1 : 8 * size_of(dtype));
  if (dtype == DType::F32) element = LLVMFloatTypeInContext(context_);
  if (dtype == DType::F64) element = LLVMDoubleTypeInContext(context_);
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef Writer::memory_type(DType dtype, int lanes) const {
  return type(dtype == DType::Bool ? DType::U8 : dtype, lanes);
}

LLVMValueRef Writer::constant(Literal literal, int lanes) const {
  if (is_half(literal.dtype)) fail("a kernel holds a ", literal.dtype, " constant");
  LLVMTypeRef element = type(literal.dtype);
  LlvmValues values(lanes, is_float(literal.dtype)
                               ? LLVMConstReal(element, literal.as_real())
                               : LLVMConstInt(element, literal.bits, !is_unsigned(literal.dtype)));
  return lanes == 1 ? values[0] : LLVMConstVector(values.data(), lanes);
}

LLVMValueRef Writer::sequence(DType dtype, int64_t first, int lanes) const {
  LlvmValues values(lanes);
  for (LLVMValueRef& value : values) value = constant({dtype, first++});
  return LLVMConstVector(values.data(), lanes);
}

// Does nothing from LLVM 15 on, where pointers have no element type.
LLVMValueRef Writer::pointer_to(LLVMTypeRef element, LLVMValueRef pointer) const {
  return LLVMBuildBitCast(builder(), pointer, LLVMPointerType(element, 0), "");
}

LLVMValueRef Writer::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                               LlvmValues arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  LLVMValueRef callee =
      LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder(), LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        arguments.size(), "");
}

LLVMValueRef Writer::intrinsic_on_bits(std::string_view name, LlvmValues arguments) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  if (id == 0) fail("this LLVM has no ", name);
  std::vector<LLVMTypeRef> types(arguments.size());
  LLVMGetParamTypes(LLVMIntrinsicGetType(context_, id, nullptr, 0), types.data());
  for (size_t i = 0; i < types.size(); ++i)
    arguments[i] = LLVMBuildBitCast(builder(), arguments[i], types[i], "");
  return intrinsic(name, {}, std::move(arguments));
}

LLVMValueRef Writer::arith(Arith arith, DType from, loops::Type to,
                           const LlvmValues& operands) const {
  switch (arith) {
    case Arith::Select:
      return LLVMBuildSelect(builder(), operands[0], operands[1], operands[2], "");
    case Arith::Cast:
      return cast(operands[0], from, to);
    case Arith::Bitcast:
      return LLVMBuildBitCast(builder(), operands[0], type(to.dtype, to.lanes), "");
    default:
      return is_float(from) ? float_arith(arith, operands)
                            : integer_arith(arith, from, to.lanes, operands);
  }
}

LLVMValueRef Writer::float_arith(Arith arith, const LlvmValues& operands) const {
  LLVMValueRef a = operands.front();
  LLVMValueRef b = operands.back();
  const auto call = [&](std::string_view name) {
    return intrinsic(name, {LLVMTypeOf(a)}, operands);
  };
  const auto compare = [&](LLVMRealPredicate predicate) {
    return LLVMBuildFCmp(builder(), predicate, a, b, "");
  };
  // The inner select is x86's min or max instruction, which passes on a NaN in `a` only.
  const auto extreme = [&](LLVMRealPredicate b_wins) {
    LLVMValueRef ordered =
        LLVMBuildSelect(builder(), LLVMBuildFCmp(builder(), b_wins, b, a, ""), b, a, "");
    return LLVMBuildSelect(builder(), LLVMBuildFCmp(builder(), LLVMRealUNO, b, b, ""), b, ordered,
                           "");
  };
  switch (arith) {
    case Arith::Add:
      return LLVMBuildFAdd(builder(), a, b, "");
    case Arith::Sub:
      return LLVMBuildFSub(builder(), a, b, "");
    case Arith::Mul:
      return LLVMBuildFMul(builder(), a, b, "");
    case Arith::Div:
      return LLVMBuildFDiv(builder(), a, b, "");
    case Arith::Rem:
      return LLVMBuildFRem(builder(), a, b, "");
    case Arith::Neg:
      return LLVMBuildFNeg(builder(), a, "");
    case Arith::Min:
      return extreme(LLVMRealOLT);
    case Arith::Max:
      return extreme(LLVMRealOGT);
    case Arith::Eq:
      return compare(LLVMRealOEQ);
    case Arith::Ne:
      return compare(LLVMRealUNE);
    case Arith::Lt:
      return compare(LLVMRealOLT);
    case Arith::Le:
      return compare(LLVMRealOLE);
    case Arith::Fma:
      return call("llvm.fma");
    case Arith::MulAdd:
      return call("llvm.fmuladd");
    case Arith::Abs:
      return call("llvm.fabs");
    case Arith::Sqrt:
      return call("llvm.sqrt");
    case Arith::Floor:
      return call("llvm.floor");
    case Arith::Ceil:
      return call("llvm.ceil");
    case Arith::Trunc:
      return call("llvm.trunc");
    case Arith::Round:
      return call("llvm.nearbyint");
    default:
      fail(name_of(arith), " is no instruction on floats");
  }
}

LLVMValueRef Writer::integer_arith(Arith arith, DType dtype, int lanes,
                                   const LlvmValues& operands) const {
  LLVMValueRef a = operands.front();
  LLVMValueRef b = operands.back();
  // On AVX2, LLVM 14 gives the wrong side of `x < 0 ? y : x` if it can tell that x is not negative.
  // It cannot see through a freeze.
  if (arith == Arith::Lt || arith == Arith::Le || arith == Arith::Min || arith == Arith::Max) {
    LLVMValueRef& variable = LLVMIsConstant(a) != 0 ? b : a;
    if (lanes > 1 && LLVMIsConstant(a) != LLVMIsConstant(b))
      variable = LLVMBuildFreeze(builder(), variable, "");
  }
  const bool is_signed = !is_unsigned(dtype);
  const auto compare = [&](LLVMIntPredicate predicate) {
    return LLVMBuildICmp(builder(), predicate, a, b, "");
  };
  const auto less = [&] { return compare(is_signed ? LLVMIntSLT : LLVMIntULT); };
  const auto shift_count = [&] {
    return LLVMBuildAnd(builder(), b, constant({dtype, 8 * size_of(dtype) - 1}, lanes), "");
  };
  switch (arith) {
    case Arith::Add:
      return (dtype == DType::Bool ? LLVMBuildOr : LLVMBuildAdd)(builder(), a, b, "");
    case Arith::Sub:
      return LLVMBuildSub(builder(), a, b, "");
    case Arith::Mul:
      return (dtype == DType::Bool ? LLVMBuildAnd : LLVMBuildMul)(builder(), a, b, "");
    case Arith::Div:
    case Arith::Rem:
      return divide(arith, dtype, lanes, a, b);
    case Arith::Fma:
    case Arith::MulAdd:
      return integer_arith(Arith::Add, dtype, lanes,
                           {integer_arith(Arith::Mul, dtype, lanes, {a, operands[1]}), b});
    case Arith::Neg:
      return LLVMBuildNeg(builder(), a, "");
    case Arith::Abs:
      return is_signed ? intrinsic("llvm.abs", {LLVMTypeOf(a)}, {a, constant({DType::Bool, 0})})
                       : a;
    case Arith::Min:
      return LLVMBuildSelect(builder(), less(), a, b, "");
    case Arith::Max:
      return LLVMBuildSelect(builder(), less(), b, a, "");
    case Arith::And:
      return LLVMBuildAnd(builder(), a, b, "");
    case Arith::Or:
      return LLVMBuildOr(builder(), a, b, "");
    case Arith::Xor:
      return LLVMBuildXor(builder(), a, b, "");
    case Arith::Shl:
      return LLVMBuildShl(builder(), a, shift_count(), "");
    case Arith::Shr:
      return (is_signed ? LLVMBuildAShr : LLVMBuildLShr)(builder(), a, shift_count(), "");
    case Arith::Eq:
      return compare(LLVMIntEQ);
    case Arith::Ne:
      return compare(LLVMIntNE);
    case Arith::Lt:
      return less();
    case Arith::Le:
      return compare(is_signed ? LLVMIntSLE : LLVMIntULE);
    default:
      fail(name_of(arith), " is no instruction on ", dtype);
  }
}

// The processor traps on a divisor of 0 and on the lowest integer over -1, so neither reaches it.
LLVMValueRef Writer::divide(Arith arith, DType dtype, int lanes, LLVMValueRef a,
                            LLVMValueRef b) const {
  const auto number = [&](int64_t value) {
    return constant(Literal::integer(dtype, value), lanes);
  };
  const auto divisor_is = [&](int64_t value) {
    return LLVMBuildICmp(builder(), LLVMIntEQ, b, number(value), "");
  };
  const bool remainder = arith == Arith::Rem;
  LLVMValueRef safe = LLVMBuildSelect(builder(), divisor_is(0), number(1), b, "");
  if (is_unsigned(dtype))
    return (remainder ? LLVMBuildURem : LLVMBuildUDiv)(builder(), a, safe, "");
  safe = LLVMBuildSelect(builder(), divisor_is(-1), number(1), safe, "");
  if (remainder) return LLVMBuildSRem(builder(), a, safe, "");
  return LLVMBuildSelect(builder(), divisor_is(-1), LLVMBuildNeg(builder(), a, ""),
                         LLVMBuildSDiv(builder(), a, safe, ""), "");
}

LLVMValueRef Writer::cast(LLVMValueRef value, DType from, loops::Type to) const {
  LLVMTypeRef result = type(to.dtype, to.lanes);
  if (is_float(from) && is_float(to.dtype)) return LLVMBuildFPCast(builder(), value, result, "");
  if (is_float(to.dtype)) {
    return (is_unsigned(from) ? LLVMBuildUIToFP : LLVMBuildSIToFP)(builder(), value, result, "");
  }
  if (is_float(from)) {
    // As in eager, narrow integers wrap around from a wider one. Freezing keeps the arbitrary
    // result of an overflow from being treated as undefined behaviour.
    // Eager makes u8 from i64, but an f32 beyond i32 ends in a byte of zeros either way.
    from = to.dtype == DType::I64 || (to.dtype == DType::U8 && from == DType::F64) ? DType::I64
                                                                                   : DType::I32;
    value =
        LLVMBuildFreeze(builder(), LLVMBuildFPToSI(builder(), value, type(from, to.lanes), ""), "");
  }
  return LLVMBuildIntCast2(builder(), value, result, !is_unsigned(from), "");
}

}  // namespace wick::jit
