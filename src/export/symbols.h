// A shape tape whose symbols are a model's sizes, and what each of its extents is in those.
#pragma once

#include "export/number_table.h"
#include "ir/extent.h"

namespace wick::exporting {

/// What all the compiles for one box share.
class Prover {
 public:
  explicit Prover(Box box) : algebra(std::move(box)) {}

  /// A no may also mean that the proof would take too long.
  bool always_holds(const Guard& guard);

  Algebra algebra;

 private:
  std::map<Guard, bool> known_;
};

/// While it lives, this thread's arithmetic on extents is on its tape.
class Symbols {
 public:
  /// The `point` has the sizes that the compile is tuned for.
  Symbols(Prover& prover, const Words& point, NumberTable& table);
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  /// One extent for each of these formulas of the sizes.
  Shape extents_of(std::span<const format::Number> formulas) const;

  bool is_constant(const Extent& extent) { return polynomial_of(extent).is_constant(); }
  uint32_t number_of(const Extent& extent);
  std::vector<uint32_t> numbers_of(const Shape& extents);

  /// The comparisons so far that some sizes in the box would decide otherwise.
  Guards guards();
  /// The tape's replay at the point.
  Words values() const;

 private:
  Polynomial polynomial_of(const Extent& extent);
  Guard guard_of(ShapeTape::Step step, const Extent& a, const Extent& b, bool outcome);

  Prover& prover_;
  NumberTable& table_;
  ShapeTape tape_;
  ShapeTape::Recording recording_{tape_};
  Shape sizes_;
  // By entry of the tape.
  std::map<int64_t, Polynomial> polynomials_;
  std::map<int64_t, uint32_t> numbers_;
};

}  // namespace wick::exporting
