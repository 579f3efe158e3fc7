// Where the buffers of one run lie.
#pragma once

#include <vector>

#include "runtime/memory.h"

namespace wick {

/// By buffer. It keeps its capacity, so that a caller who reuses it allocates nothing.
struct Buffers {
  std::vector<void*> addresses;
  /// Null where the memory is borrowed.
  std::vector<Memory> owners;

  void reset(int buffers) {
    addresses.assign(buffers, nullptr);
    owners.assign(buffers, nullptr);
  }
  void own(int buffer, Memory memory) {
    addresses[buffer] = memory.get();
    owners[buffer] = std::move(memory);
  }
};

}  // namespace wick
