// Translates loop-level IR to LLVM IR, instruction by instruction.
#pragma once

#include <llvm-c/Core.h>

#include <memory>
#include <string>
#include <type_traits>

#include "jit/processor.h"
#include "loops/loops.h"

namespace wick::jit {

template <auto dispose>
struct Disposer {
  void operator()(auto* reference) const { dispose(reference); }
};

template <typename Reference, auto dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Reference>, Disposer<dispose>>;

/// Adds the kernel to `module` as a function named `symbol`.
void emit(const loops::Kernel& kernel, const Processor& processor, const std::string& symbol,
          LLVMModuleRef module);

}  // namespace wick::jit
