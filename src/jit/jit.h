// Turns loop-level IR into machine code in this process.
#pragma once

#include <string>

#include "jit/processor.h"
#include "loops/loops.h"
#include "runtime/kernel.h"

namespace wick::jit {

/// Relative addresses need the code and its constants side by side, and then hold anywhere.
enum class Addressing : uint8_t { Absolute, Relative };

/// An object file. Vectors wider than the processor's are split. Threads may call this, and `load`,
/// at once.
std::string compile_object(const loops::Kernel& kernel, const Processor& processor,
                           Addressing addressing = Addressing::Absolute);
/// Takes what `compile_object` gave with absolute addresses, in any process with the same
/// `compiler_identity`.
MachineCode load(std::string object);

/// All that object files depend on besides their kernel: this build, LLVM's, and the processor.
std::string compiler_identity(const Processor& processor);

}  // namespace wick::jit
