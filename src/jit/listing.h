// A kernel's compilation as text, for people to read.
#pragma once

#include <string>

#include "jit/processor.h"
#include "loops/loops.h"

namespace wick::jit {

struct Listing {
  std::string llvm_ir;
  std::string assembly;
};

/// It takes the same way through LLVM as `compile_object`.
Listing listing(const loops::Kernel& kernel, const Processor& processor);

}  // namespace wick::jit
