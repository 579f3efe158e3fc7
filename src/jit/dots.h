// The dot products of the loop-level IR, as the processor's own instructions where it has them.
#pragma once

#include "jit/processor.h"
#include "jit/writer.h"

namespace wick::jit {

/// See `loops::Kind::Dot`. `factors` is the type of the numbers in the left operand's words.
LLVMValueRef emit_dot(const Writer& writer, const Processor& processor, DType factors, int lanes,
                      const LlvmValues& operands);
LLVMValueRef emit_pairs(const Writer& writer, const Processor& processor, int lanes,
                        const LlvmValues& operands);

}  // namespace wick::jit
