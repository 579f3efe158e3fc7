// What the compiler knows about the processor. Every plan derives from this description.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "jit/processor.h"

namespace wick {

/// Choices that replace the cost models', so that those can be checked and every path tested.
struct Overrides {
  /// Of a register tile.
  std::optional<int> vectors, rows;
  /// The side of Winograd's tile, or 0 for the direct way.
  std::optional<int> winograd;
  /// Every group that is possible gets so many bands. With 0 there is none.
  std::optional<int> bands;
};

/// From such text as "vectors=2,rows=8".
Overrides parse_overrides(std::string_view list);

/// A value, which is passed down. So one process can make plans for any number of them.
struct Target {
  std::string_view isa;
  jit::Processor processor;
  int vector_bytes;
  int vector_registers;
  /// Whether one instruction multiplies and sums bytes, or pairs of bfloat16, into 32-bit lanes.
  bool has_byte_dots = false;
  bool has_bfloat16_dots = false;
  /// Whether the second beats widening to float32. It has been timed only on AMD's processors.
  bool prefers_bfloat16_dots = false;
  // Of data. The third is shared among cores.
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{16} << 20;
  /// How many a program's panels and partial sums should be able to keep busy.
  int cores = 1;
  Overrides overrides;

  /// Whether its dot product of bytes wants both signed. Otherwise the left ones are unsigned.
  bool has_signed_dots() const { return processor.architecture == "aarch64"; }
  /// Whether one instruction sums two products of bytes into 16 bits.
  bool has_byte_pairs() const { return processor.word_lanes >= 8; }
};

/// The description of the named instruction set, whether or not the host has it.
Target target_named(std::string_view isa);

/// For AVX-512, or for NEON and bytes alone.
Target with_dots(Target target, bool of_bytes, bool of_bfloat16);

/// The best instruction set of this machine, capped by WICK_ISA, and with WICK_TILES. Only entry
/// points ask.
const Target& host_target();

}  // namespace wick
