// Which LLVM this is.
#pragma once

#include <string_view>

namespace wick::jit {

std::string_view llvm_version();

}  // namespace wick::jit
