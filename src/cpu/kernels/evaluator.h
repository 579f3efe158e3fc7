// Emits a nest's formula at one point of its domain, or at one vector of points.
#pragma once

#include "cpu/kernels/space.h"

namespace wick::kernels {

struct Point {
  /// Of the leading axes. The formula must not move along the others.
  loops::Regs coordinates;
  /// The axis that the lanes run along, if there are several.
  int vector_axis = -1;
  int lanes = 1;
  loops::Reg mask;
};

/// The first `active` lanes.
loops::Reg tail_mask(loops::Reg active, int lanes);

/// Reads a square from `lanes` lines that lie `stride` apart, from line `first` on, and gives its
/// columns. Lines from `lines` on repeat the last one, and only `length` elements of each are read.
loops::Regs load_transposed(loops::Reg address, loops::Reg stride, loops::Reg first,
                            loops::Reg lines, loops::Reg length, int lanes);

/// A value that is the same in all lanes stays a scalar.
class Evaluator {
 public:
  /// `known` holds, by term, what only the generator can compute: reductions, scans and products.
  Evaluator(loops::Builder& builder, const Form& form, const Operands& operands, Point point,
            loops::Regs known);

  loops::Reg value(int term);
  void define(int term, loops::Reg value) { values_[term] = value; }
  /// Every load comes before the first store, as an operand may share its memory with a result.
  void store(const std::vector<int>& stores);

 private:
  struct Location {
    loops::Reg address;
    int lanes;
    loops::Reg mask;
  };

  loops::Reg compute(const Term& term);
  loops::Reg load_backwards(const Term& term);
  loops::Reg load_twice_each(const Term& term);
  Stride lane_stride(int access) const;
  Location locate(const Term& term, const std::vector<int>& indices);

  loops::Builder& builder_;
  const Form& form_;
  const Operands& operands_;
  Point point_;
  loops::Regs values_;
};

}  // namespace wick::kernels
