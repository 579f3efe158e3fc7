#include "jit/dots.h"

#include "ir/dots.h"
#include "support/error.h"

namespace wick::jit {
namespace {

/// Empty if there is none for vectors of that width.
std::string intrinsic_for(const Processor& processor, DType factors, int lanes) {
  if (processor.architecture != "x86_64" || lanes < 4 || lanes > processor.word_lanes ||
      factors == DType::I8)
    return "";
  if (factors == DType::I16) {
    return lanes == 4   ? "llvm.x86.sse2.pmadd.wd"
           : lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                        : "llvm.x86.avx512.pmaddw.d.512";
  }
  const bool has_bytes = factors == DType::U8;
  if (processor.features.find(has_bytes ? "+avx512vnni" : "+avx512bf16") == std::string_view::npos)
    return "";
  return text(has_bytes ? "llvm.x86.avx512.vpdpbusd." : "llvm.x86.avx512bf16.dpbf16ps.",
              32 * lanes);
}

/// A field at a time, which any processor can do.
LLVMValueRef by_fields(const Writer& writer, DType factors, int lanes, const LlvmValues& operands) {
  const DType sums = sum_type(factors);
  const int bits = 8 * size_of(factors);
  const auto compute = [&](Arith arith, DType dtype, const LlvmValues& values) {
    return writer.arith(arith, dtype, {dtype, lanes}, values);
  };
  const auto with_number = [&](Arith arith, LLVMValueRef words, int64_t number) {
    return compute(arith, DType::I32, {words, writer.constant({DType::I32, number}, lanes)});
  };
  const auto field = [&](LLVMValueRef words, int position, bool is_unsigned) {
    LLVMValueRef top = with_number(Arith::Shl, words, 32 - bits * (position + 1));
    if (is_float(sums))
      return writer.arith(Arith::Bitcast, DType::I32, {sums, lanes},
                          {with_number(Arith::And, top, -65536)});
    LLVMValueRef value = with_number(Arith::Shr, top, 32 - bits);
    return is_unsigned ? with_number(Arith::And, value, 255) : value;
  };
  LLVMValueRef total = operands[0];
  for (int i = terms_per_word(factors) - 1; i >= 0; --i) {
    total =
        compute(Arith::MulAdd, sums,
                {field(operands[1], i, factors == DType::U8), field(operands[2], i, false), total});
  }
  return total;
}

/// LLVM would regroup a chain of integer sums into a tree, whose terms no longer fit the registers.
/// It cannot see through an empty piece of assembly.
LLVMValueRef add_in_order(const Writer& writer, LLVMValueRef sum, LLVMValueRef term) {
  LLVMTypeRef type = LLVMTypeOf(sum);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, 0);
  std::string nothing;
  std::string same_register = "=v,0";
  LLVMValueRef fence = LLVMGetInlineAsm(signature, nothing.data(), 0, same_register.data(),
                                        same_register.size(), 1, 0, LLVMInlineAsmDialectATT, 0);
  sum = LLVMBuildAdd(writer.builder(), sum, term, "");
  return LLVMBuildCall2(writer.builder(), signature, fence, &sum, 1, "");
}

}  // namespace

LLVMValueRef emit_dot(const Writer& writer, const Processor& processor, DType factors, int lanes,
                      const LlvmValues& operands) {
  if (factors == DType::I8 && lanes == 4 && processor.features == "+dotprod") {
    LLVMTypeRef bytes = writer.type(DType::I8, 4 * lanes);
    return writer.intrinsic(
        "llvm.aarch64.neon.sdot", {writer.type(DType::I32, lanes), bytes},
        {operands[0], LLVMBuildBitCast(writer.builder(), operands[1], bytes, ""),
         LLVMBuildBitCast(writer.builder(), operands[2], bytes, "")});
  }
  const std::string name = intrinsic_for(processor, factors, lanes);
  if (name.empty()) return by_fields(writer, factors, lanes, operands);
  if (factors != DType::I16) return writer.intrinsic_on_bits(name, operands);
  return add_in_order(writer, operands[0],
                      writer.intrinsic_on_bits(name, {operands[1], operands[2]}));
}

LLVMValueRef emit_pairs(const Writer& writer, const Processor& processor, int lanes,
                        const LlvmValues& operands) {
  LLVMBuilderRef builder = writer.builder();
  LlvmValues halves;
  for (LLVMValueRef words : operands)
    halves.push_back(LLVMBuildBitCast(builder, words, writer.type(DType::I16, 2 * lanes), ""));
  LLVMValueRef total = halves[0];
  if (lanes >= 8 && lanes <= processor.word_lanes) {
    const auto name = lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw" : "llvm.x86.avx512.pmaddubs.w.512";
    total = add_in_order(writer, total, writer.intrinsic_on_bits(name, {halves[1], halves[2]}));
  } else {
    const auto bits = [&](int number) { return writer.constant({DType::I16, number}, 2 * lanes); };
    for (const int shift : {0, 8}) {
      const auto top = [&](int side) {
        return LLVMBuildShl(builder, halves[side], bits(shift), "");
      };
      LLVMValueRef product = LLVMBuildMul(builder, LLVMBuildLShr(builder, top(1), bits(8), ""),
                                          LLVMBuildAShr(builder, top(2), bits(8), ""), "");
      total = LLVMBuildAdd(builder, total, product, "");
    }
  }
  return LLVMBuildBitCast(builder, total, writer.type(DType::I32, lanes), "");
}

}  // namespace wick::jit
