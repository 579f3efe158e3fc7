// What the generators for attention share.
#pragma once

#include <cmath>

#include "cpu/kernels/evaluator.h"

namespace wick::kernels::attention {

enum Role : uint8_t { kQuery, kKey, kValue, kScale, kUpstream, kLogSumExp, kOffset };

template <typename Number>
struct Arguments {
  std::vector<ViewArguments<Number>> operands;  // By role, and then the mask and its fill.
  Number result;                                // A buffer.
};

Arguments<Extent> arguments_of(const Routine& attention, const Words& replay);

/// The operand's element at those leading coordinates.
loops::Reg address_in(const ViewArguments<loops::Reg>& operand, DType dtype,
                      const loops::Regs& index);

loops::Reg masked(loops::Reg score, loops::Reg mask, int64_t flags,
                  const std::vector<ViewArguments<loops::Reg>>& operands);

/// One past the last key that this row of the mask does not hide, and at least `known`. What
/// follows, such as the unfilled part of a cache, need not be read.
loops::Reg end_of_visible(loops::Reg mask, loops::Reg keys, loops::Reg known, int lanes);

/// What to take off the scores. A query that sees nothing has no largest one.
inline loops::Reg finite(loops::Reg largest) {
  return where(equal(largest, -INFINITY), 0, largest);
}

/// What to divide by, given the sum of a query's weights.
inline loops::Reg divisor(loops::Reg sum, int64_t flags) {
  return (flags & kEmptyRowsAreNan) != 0 ? sum : where(equal(sum, 0), 1, sum);
}

}  // namespace wick::kernels::attention
