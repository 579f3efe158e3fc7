#include "jit/about.h"

#include <llvm/Config/llvm-config.h>

namespace wick::jit {

std::string_view llvm_version() { return LLVM_VERSION_STRING; }

}  // namespace wick::jit
