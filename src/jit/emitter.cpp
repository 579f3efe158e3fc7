#include "jit/emitter.h"

#include <llvm/Config/llvm-config.h>

#include <array>

#include "jit/dots.h"
#include "jit/writer.h"
#include "support/words.h"

namespace wick::jit {
namespace {

using loops::Instruction;
using loops::Kind;

class Emitter {
 public:
  Emitter(const loops::Kernel& kernel, const Processor& processor, const std::string& symbol,
          LLVMModuleRef module)
      : kernel_(kernel),
        processor_(processor),
        writer_(module),
        builder_(writer_.builder()),
        values_(kernel.instructions.size()),
        variables_(kernel.instructions.size()) {
    LLVMTypeRef word = writer_.type(DType::I64);
    std::array parameters = {LLVMPointerType(byte_pointer(), 0), LLVMPointerType(word, 0), word,
                             word, byte_pointer()};
    LLVMTypeRef nothing = LLVMVoidTypeInContext(writer_.context());
    function_ = LLVMAddFunction(module, symbol.c_str(),
                                LLVMFunctionType(nothing, parameters.data(), parameters.size(), 0));
    // Without these, LLVM tunes AVX-512 down to half its width.
    LLVMAddTargetDependentFunctionAttr(function_, "prefer-vector-width", "512");
    LLVMAddTargetDependentFunctionAttr(function_, "min-legal-vector-width", "512");
    // Unwind tables would be registered with the C++ runtime, and slow every later exception.
    const std::string_view nounwind = "nounwind";
    const unsigned kind = LLVMGetEnumAttributeKindForName(nounwind.data(), nounwind.size());
    LLVMAddAttributeAtIndex(function_, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(writer_.context(), kind, 0));
  }

  void emit_function() {
    LLVMPositionBuilderAtEnd(builder_, new_block());
    emit_body(kernel_.body);
    LLVMBuildRetVoid(builder_);
  }

 private:
  /// The phi nodes of a loop's variables.
  struct Variables {
    LlvmValues carried;
    LlvmValues final;
  };

  LLVMTypeRef byte_pointer() const { return LLVMPointerType(writer_.type(DType::U8), 0); }
  LLVMValueRef int32(int64_t value) const { return writer_.constant({DType::I32, value}); }
  LLVMBasicBlockRef new_block() {
    return LLVMAppendBasicBlockInContext(writer_.context(), function_, "");
  }
  const loops::Type& operand_type(const Instruction& instruction, int position) const {
    return kernel_.instructions[instruction.operands[position]].type;
  }

  void emit_body(const std::vector<int>& body) {
    for (const int id : body) {
      const Instruction& instruction = kernel_.instructions[id];
      LlvmValues operands;
      for (const int operand : instruction.operands) operands.push_back(values_[operand]);
      if (instruction.kind == Kind::Loop) {
        emit_loop(id, operands);
      } else {
        values_[id] = emit_instruction(instruction, operands);
      }
    }
  }

  LLVMValueRef emit_instruction(const Instruction& instruction, const LlvmValues& operands) {
    const auto [dtype, lanes, pointer] = instruction.type;
    const int64_t immediate = instruction.immediate;
    switch (instruction.kind) {
      case Kind::Constant:
        return writer_.constant({dtype, immediate});
      case Kind::Argument:
        return read_table(writer_.type(DType::I64), 1, writer_.constant({DType::I64, immediate}));
      case Kind::Buffer:
        return writer_.pointer_to(writer_.memory_type(dtype),
                                  read_table(byte_pointer(), 0, operands[0]));
      case Kind::Begin:
        return LLVMGetParam(function_, 2);
      case Kind::End:
        return LLVMGetParam(function_, 3);
      case Kind::Workspace:
        return writer_.pointer_to(writer_.memory_type(dtype), LLVMGetParam(function_, 4));
      case Kind::Exchange:
        return LLVMBuildShuffleVector(builder_, operands[0], operands[1],
                                      exchange_order(lanes, immediate), "");
      case Kind::Reverse: {
        LLVMValueRef order = LLVMConstSub(writer_.constant({DType::I32, lanes - 1}, lanes),
                                          writer_.sequence(DType::I32, 0, lanes));
        return LLVMBuildShuffleVector(builder_, operands[0], operands[0], order, "");
      }
      case Kind::Twice: {
        LlvmValues order;
        for (int lane = 0; lane < lanes; ++lane) order.push_back(int32(lane / 2));
        return LLVMBuildShuffleVector(builder_, operands[0], operands[0],
                                      LLVMConstVector(order.data(), lanes), "");
      }
      case Kind::Dot:
        return emit_dot(writer_, processor_, static_cast<DType>(immediate), lanes, operands);
      case Kind::Pairs:
        return emit_pairs(writer_, processor_, lanes, operands);
      case Kind::Widen: {
        LLVMValueRef bytes =
            LLVMBuildBitCast(builder_, operands[0], writer_.type(DType::I8, 2 * lanes), "");
        LLVMValueRef shorts =
            LLVMBuildSExt(builder_, bytes, writer_.type(DType::I16, 2 * lanes), "");
        return LLVMBuildBitCast(builder_, shorts, writer_.type(dtype, lanes), "");
      }
      case Kind::Scratch: {
        LLVMValueRef memory =
            LLVMBuildArrayAlloca(builder_, writer_.memory_type(dtype), int32(immediate), "");
        LLVMSetAlignment(memory, 64);
        return memory;
      }
      case Kind::Arith:
        return writer_.arith(instruction.arith,
                             operand_type(instruction, count(operands) - 1).dtype, instruction.type,
                             operands);
      case Kind::Splat: {
        LLVMValueRef empty = LLVMGetUndef(writer_.type(dtype, lanes));
        LLVMValueRef first = LLVMBuildInsertElement(builder_, empty, operands[0], int32(0), "");
        return LLVMBuildShuffleVector(builder_, first, empty,
                                      writer_.constant({DType::I32, 0}, lanes), "");
      }
      case Kind::LaneIndex:
        return writer_.sequence(dtype, 0, lanes);
      case Kind::Slice:
        if (lanes == 1) return LLVMBuildExtractElement(builder_, operands[0], int32(immediate), "");
        return LLVMBuildShuffleVector(builder_, operands[0], operands[0],
                                      writer_.sequence(DType::I32, immediate, lanes), "");
      case Kind::Advance: {
        LLVMValueRef elements = operands[1];
        return LLVMBuildGEP2(builder_, writer_.memory_type(dtype), operands[0], &elements, 1, "");
      }
      case Kind::Load:
        return emit_load(instruction, operands);
      case Kind::Store:
        return emit_store(instruction, operands);
      case Kind::Prefetch:
        return writer_.intrinsic("llvm.prefetch", {byte_pointer()},
                                 {writer_.pointer_to(writer_.type(DType::U8), operands[0]),
                                  int32(0), int32(4 - immediate), int32(1)});
      case Kind::Carried:
        return variables_[instruction.operands[0]].carried[immediate];
      case Kind::Final:
        return variables_[instruction.operands[0]].final[immediate];
      case Kind::Loop:
        break;
    }
    return nullptr;
  }

  LLVMValueRef exchange_order(int lanes, int64_t signed_block) const {
    const int64_t block = std::abs(signed_block);
    LlvmValues sources;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      sources.push_back(int32((lane & ~block) + (signed_block < 0 ? block : 0) +
                              ((lane & block) != 0 ? lanes : 0)));
    }
    return LLVMConstVector(sources.data(), lanes);
  }

  LLVMValueRef read_table(LLVMTypeRef entry, unsigned parameter, LLVMValueRef position) {
    LLVMValueRef table = LLVMGetParam(function_, parameter);
    return LLVMBuildLoad2(builder_, entry, LLVMBuildGEP2(builder_, entry, table, &position, 1, ""),
                          "");
  }

  /// One of the masked loads and stores: `leading` ends with the address.
  LLVMValueRef masked(std::string_view name, loops::Type type, LlvmValues leading,
                      const LlvmValues& trailing) {
    // A masked scalar is a vector of one.
    LLVMTypeRef vector = LLVMVectorType(writer_.memory_type(type.dtype), type.lanes);
    LLVMValueRef& address = leading.back();
    if (LLVMGetTypeKind(LLVMTypeOf(address)) != LLVMVectorTypeKind)
      address = writer_.pointer_to(vector, address);
    LLVMTypeRef address_type = LLVMTypeOf(address);
    if (leading.size() == 2) leading[0] = LLVMBuildBitCast(builder_, leading[0], vector, "");
    if (LLVM_VERSION_MAJOR < 22) leading.push_back(int32(1));  // The alignment.
    LLVMTypeRef mask = LLVMVectorType(writer_.type(DType::Bool), type.lanes);
    leading.push_back(trailing.empty() ? LLVMConstAllOnes(mask)
                                       : LLVMBuildBitCast(builder_, trailing[0], mask, ""));
    if (name.ends_with("load") || name.ends_with("gather"))
      leading.push_back(LLVMConstNull(vector));
    return writer_.intrinsic(name, {vector, address_type}, leading);
  }

  LLVMValueRef emit_load(const Instruction& load, const LlvmValues& operands) {
    LLVMTypeRef type = writer_.memory_type(load.type.dtype, load.type.lanes);
    const bool scattered = operand_type(load, 0).lanes > 1;
    LLVMValueRef value = nullptr;
    if (scattered || operands.size() == 2) {
      value = masked(scattered ? "llvm.masked.gather" : "llvm.masked.load", load.type,
                     {operands[0]}, {operands.begin() + 1, operands.end()});
      value = LLVMBuildBitCast(builder_, value, type, "");
    } else {
      value = LLVMBuildLoad2(builder_, type, writer_.pointer_to(type, operands[0]), "");
      LLVMSetAlignment(value, 1);
    }
    if (load.type.dtype != DType::Bool) return value;
    return LLVMBuildICmp(builder_, LLVMIntNE, value, LLVMConstNull(type), "");
  }

  LLVMValueRef emit_store(const Instruction& store, const LlvmValues& operands) {
    LLVMTypeRef type = writer_.memory_type(store.type.dtype, store.type.lanes);
    LLVMValueRef value = operands[1];
    if (store.type.dtype == DType::Bool) value = LLVMBuildZExt(builder_, value, type, "");
    const bool scattered = operand_type(store, 0).lanes > 1;
    if (scattered || operands.size() == 3) {
      return masked(scattered ? "llvm.masked.scatter" : "llvm.masked.store", store.type,
                    {value, operands[0]}, {operands.begin() + 2, operands.end()});
    }
    LLVMValueRef result = LLVMBuildStore(builder_, value, writer_.pointer_to(type, operands[0]));
    LLVMSetAlignment(result, 1);
    return result;
  }

  LLVMValueRef phi(LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMValueRef node = LLVMBuildPhi(builder_, LLVMTypeOf(value), "");
    LLVMAddIncoming(node, &value, &from, 1);
    return node;
  }

  // A test before the loop and one at its foot: the form that the code generator expects.
  void emit_loop(int id, const LlvmValues& operands) {
    const Instruction& loop = kernel_.instructions[id];
    const LlvmValues initial(operands.begin() + 2, operands.end());
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_);
    LLVMBasicBlockRef head = new_block();
    LLVMBasicBlockRef after = new_block();
    const auto continue_below_end = [&](LLVMValueRef counter) {
      LLVMBuildCondBr(builder_, LLVMBuildICmp(builder_, LLVMIntSLT, counter, operands[1], ""), head,
                      after);
    };
    continue_below_end(operands[0]);

    LLVMPositionBuilderAtEnd(builder_, head);
    Variables& variables = variables_[id];
    values_[id] = phi(operands[0], before);
    for (LLVMValueRef value : initial) variables.carried.push_back(phi(value, before));
    emit_body(loop.body);
    LLVMBasicBlockRef foot = LLVMGetInsertBlock(builder_);
    LLVMValueRef next =
        LLVMBuildNSWAdd(builder_, values_[id], writer_.constant({DType::I64, loop.immediate}), "");
    LLVMAddIncoming(values_[id], &next, &foot, 1);
    continue_below_end(next);

    LLVMPositionBuilderAtEnd(builder_, after);
    for (int i = 0; i < count(initial); ++i) {
      variables.final.push_back(phi(initial[i], before));
      LLVMAddIncoming(variables.carried[i], &values_[loop.yields[i]], &foot, 1);
      LLVMAddIncoming(variables.final[i], &values_[loop.yields[i]], &foot, 1);
    }
  }

  const loops::Kernel& kernel_;
  const Processor& processor_;
  Writer writer_;
  LLVMBuilderRef builder_;
  LLVMValueRef function_ = nullptr;
  LlvmValues values_;
  std::vector<Variables> variables_;
};

}  // namespace

void emit(const loops::Kernel& kernel, const Processor& processor, const std::string& symbol,
          LLVMModuleRef module) {
  Emitter(kernel, processor, symbol, module).emit_function();
}

}  // namespace wick::jit
