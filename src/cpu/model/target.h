// What the compiler knows about the processor. Every plan derives from this description.
#pragma once

#include <cstdint>
#include <string_view>

namespace wick {

struct Target {
  std::string_view isa;
  std::string_view llvm_cpu;
  int vector_bytes;
  int vector_registers;
  int64_t l2_bytes = int64_t{512} << 10;
};

/// The description of the named instruction set, whether or not the host has it.
Target target_named(std::string_view isa);

/// The best instruction set of this machine, capped by WICK_ISA.
const Target& host_target();

}  // namespace wick
