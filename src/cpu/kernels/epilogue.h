// The formula that follows a contraction, run on its finished sums while they are in cache.
#pragma once

#include "cpu/kernels/evaluator.h"

namespace wick::kernels {

struct EpilogueShape {
  int lanes = 1;
  /// The vectors of one step. Their chains of instructions interleave, which hides latency.
  int unroll = 1;
  /// Whether a row ends within a vector. Masked stores are slow on some processors.
  bool is_masked = false;
};

/// For rows of `columns`, of which up to `span` are finished at a time.
EpilogueShape epilogue_for(const Terms& terms, Extent columns, int64_t span, int lanes);

/// `outer` is a row's coordinates, and the columns run from `first` up to `end`.
class Epilogue {
 public:
  Epilogue(loops::Builder& builder, const Form& form, const Operands& operands,
           const EpilogueShape& shape)
      : builder_(builder), form_(form), operands_(operands), shape_(shape) {}

  /// Asks for the memory that `finish` will read and write, whose rows lie too far apart for the
  /// hardware to foresee.
  void prefetch(const loops::Regs& outer, loops::Reg first, loops::Reg end) const;
  void finish(const loops::Regs& outer, loops::Reg first, loops::Reg end, loops::Reg sums) const;

 private:
  loops::Builder& builder_;
  const Form& form_;
  const Operands& operands_;
  EpilogueShape shape_;
};

}  // namespace wick::kernels
