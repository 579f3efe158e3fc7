// What LLVM makes code for.
#pragma once

#include <string_view>

namespace wick::jit {

struct Processor {
  // LLVM's names.
  std::string_view architecture;
  std::string_view cpu;
  /// The 32-bit lanes of its widest vector.
  int word_lanes = 4;
  /// What it has beyond that model, as in `+avx512vnni,+avx512bf16`.
  std::string_view features;
};

}  // namespace wick::jit
