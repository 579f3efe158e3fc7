// A StableHLO program as text, and all that a caller must know to run it.
#pragma once

#include <string>
#include <vector>

#include "ir/dtype.h"

namespace wick::xla {

/// Whatever crosses a module's boundary is flat, as a storage is.
struct Array {
  DType dtype = DType::F32;
  int64_t length = 0;

  int64_t bytes() const { return length * size_of(dtype); }
  bool operator==(const Array&) const = default;
};

struct Module {
  struct Argument {
    Array array;
    /// The result that takes over its buffer, or -1.
    int heir = -1;
  };

  std::string text;
  std::vector<Argument> arguments;
  std::vector<Array> results;
};

}  // namespace wick::xla
