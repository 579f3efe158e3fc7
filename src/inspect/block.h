// Compares and disturbs the raw contents of storages.
#pragma once

#include "ir/dtype.h"
#include "runtime/memory.h"

namespace wick {

struct Block {
  Memory memory;
  DType dtype = DType::F32;
  int64_t length = 0;

  static Block zeros(DType dtype, int64_t length);

  int64_t bytes() const { return length * size_of(dtype); }
  Literal operator[](int64_t index) const;
  Block copy() const;
  /// Of the finite ones.
  double largest_magnitude() const;
  bool are_finite() const;
  /// A copy in which floats have moved a little way, as other rounding might have moved them.
  /// `direction` is 1 or -1, and each element that the one moves up the other moves down.
  Block nudged(int direction) const;
};

struct Distance {
  /// Infinite between a NaN and anything else.
  double largest = 0;
  int64_t index = 0;
  /// How many elements are further apart than the allowance.
  int64_t outliers = 0;
};

Distance distance(const Block& a, const Block& b, double allowance = 0);

}  // namespace wick
