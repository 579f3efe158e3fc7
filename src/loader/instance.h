// A program of a file, at actual sizes and for an actual team.
#pragma once

#include "loader/machine_code.h"
#include "loader/numbers.h"
#include "runtime/image.h"
#include "wick/runtime.h"

namespace wick::loader {

struct Instance {
  Instance(const format::Program& source, const Numbers& numbers, const Kernels& kernels,
           int threads);

  const format::Program* program;
  Image image;
  /// By buffer.
  Words bytes;
  Words parameters;
  /// By phase: what to say if the check at its end fails.
  std::vector<const char*> messages;
};

/// Of those that serve the sizes, the one that was tuned for the nearest.
const format::Program& choose_program(const format::Code& code, const Numbers& numbers,
                                      const Words& sizes);

}  // namespace wick::loader
