// What LLVM makes code for.
#pragma once

#include <string_view>

namespace wick::jit {

/// Both are LLVM's names.
struct Processor {
  std::string_view architecture;
  std::string_view cpu;
};

}  // namespace wick::jit
