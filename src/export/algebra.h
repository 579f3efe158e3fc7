// Normal forms for the integers that follow from a model's sizes.
//
// A compile derives one extent in many ways, and compares the results. As polynomials, most of
// those comparisons are identities, and thousands of extents turn out to be a few. What no
// polynomial can say, such as a quotient with a remainder, becomes a variable of its own: an atom.
#pragma once

#include <optional>
#include <set>

#include "export/polynomial.h"
#include "loader/header.h"

namespace wick::exporting {

/// Both ends are included.
struct Range {
  int64_t lowest = 0;
  int64_t highest = 0;
  /// Its values lie a multiple of this apart.
  int64_t step = 1;
};

/// A range for each size.
using Box = std::vector<Range>;

struct Atom {
  format::Operation operation;
  Polynomial a, b;  // A size's `a` is its number.

  bool operator==(const Atom&) const = default;
};

/// Its results hold within its box. The first variables are the sizes.
class Algebra {
 public:
  struct Bounds {
    long double lowest, highest;
  };

  explicit Algebra(Box box);

  const Box& box() const { return box_; }
  const Atom& atom(int variable) const { return atoms_[variable]; }

  Polynomial size(int number) const;
  /// Of the operations that take two numbers. Where a divisor is 0, the result may be anything.
  Polynomial apply(format::Operation operation, const Polynomial& a, const Polynomial& b);

  int64_t value(const Polynomial& polynomial, const Words& sizes) const;
  /// They may be loose. `within` is a part of the box.
  Bounds bounds(const Polynomial& polynomial, const Box& within) const;
  std::set<int> sizes_in(const Polynomial& polynomial) const;

 private:
  class Expansion;

  Polynomial variable_for(const Atom& atom);
  Polynomial floor_divide(const Polynomial& dividend, int64_t divisor);
  Polynomial divide(format::Operation operation, const Polynomial& a, const Polynomial& b);
  bool is_at_least(const Polynomial& polynomial, int64_t least) const {
    return bounds(polynomial, box_).lowest >= least;
  }

  Box box_;
  std::vector<Atom> atoms_;
};

}  // namespace wick::exporting
