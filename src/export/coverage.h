// Proves that programs serve all the sizes in a box, or finds some that none does.
#pragma once

#include "export/algebra.h"

namespace wick::exporting {

struct Guard {
  enum class Relation : uint8_t { NotNegative, Zero, NotZero };

  Polynomial polynomial;
  Relation relation;

  bool holds_for(int64_t value) const {
    return relation == Relation::NotNegative ? value >= 0
                                             : (value == 0) == (relation == Relation::Zero);
  }
  Guard opposite() const {
    using enum Relation;
    if (relation == NotNegative) return {-1 - polynomial, NotNegative};
    return {polynomial, relation == Zero ? NotZero : Zero};
  }
  bool operator==(const Guard&) const = default;
  bool operator<(const Guard& other) const {
    return std::tie(polynomial, relation) < std::tie(other.polynomial, other.relation);
  }
};

/// All must hold.
using Guards = std::vector<Guard>;

struct Coverage {
  /// If neither is set, the search has run out of steps.
  bool is_complete = false;
  std::optional<Words> gap;
};

/// Of the algebra's box, by any of the `programs`. A gap is near the `preferred` sizes.
Coverage find_gap(const Algebra& algebra, const std::vector<Guards>& programs,
                  const Words& preferred, int64_t most_steps);

}  // namespace wick::exporting
