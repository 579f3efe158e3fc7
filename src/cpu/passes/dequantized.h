// Finds integers, zero points and scales behind a value, whoever wrote the formula.
#pragma once

#include "ir/graph.h"

namespace wick::packing {

/// (integers - zero) * scale. All three have the value's shape, as views if need be.
struct Dequantized {
  Value integers;             // Bytes.
  std::optional<Value> zero;  // Of an integer type.
  std::optional<Value> scale;
};

std::optional<Dequantized> as_dequantized(Value x);

}  // namespace wick::packing
