// The few idioms of LLVM's C API that the emitter repeats, in forms that suit release 14 and later.
#pragma once

#include <llvm-c/Core.h>

#include <string_view>
#include <vector>

#include "jit/emitter.h"

namespace wick::jit {

using LlvmValues = std::vector<LLVMValueRef>;

class Writer {
 public:
  explicit Writer(LLVMModuleRef module)
      : module_(module),
        context_(LLVMGetModuleContext(module)),
        builder_(LLVMCreateBuilderInContext(context_)) {}

  LLVMContextRef context() const { return context_; }
  LLVMBuilderRef builder() const { return builder_.get(); }

  /// In registers, bool is one bit and a 16-bit float is its bit pattern.
  LLVMTypeRef type(DType dtype, int lanes = 1) const;
  LLVMTypeRef memory_type(DType dtype, int lanes = 1) const;
  LLVMValueRef constant(Literal literal, int lanes = 1) const;
  LLVMValueRef sequence(DType dtype, int64_t first, int lanes) const;
  LLVMValueRef pointer_to(LLVMTypeRef element, LLVMValueRef pointer) const;
  LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                         LlvmValues arguments) const;
  /// For a processor's own, whose parameters have other types from release to release.
  LLVMValueRef intrinsic_on_bits(std::string_view name, LlvmValues arguments) const;

  /// `from` is the type of the last operand, and `to` that of the result.
  LLVMValueRef arith(Arith arith, DType from, loops::Type to, const LlvmValues& operands) const;

 private:
  LLVMValueRef float_arith(Arith arith, const LlvmValues& operands) const;
  LLVMValueRef integer_arith(Arith arith, DType dtype, int lanes, const LlvmValues& operands) const;
  LLVMValueRef divide(Arith arith, DType dtype, int lanes, LLVMValueRef a, LLVMValueRef b) const;
  LLVMValueRef cast(LLVMValueRef value, DType from, loops::Type to) const;

  LLVMModuleRef module_;
  LLVMContextRef context_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
};

}  // namespace wick::jit
