// The list of numbers in a file.
#pragma once

#include <span>

#include "export/coverage.h"

namespace wick::exporting {

/// Equal calculations are listed once.
class NumberTable {
 public:
  uint32_t add(format::Operation operation, int64_t a, int64_t b = 0);
  uint32_t add(const Polynomial& polynomial, const Algebra& algebra);
  /// The number is negative where the guard fails.
  uint32_t add(const Guard& guard, const Algebra& algebra);

  const std::vector<format::Number>& numbers() const { return numbers_; }

 private:
  uint32_t constant(int64_t value) { return add(format::Operation::Constant, value); }

  std::vector<format::Number> numbers_;
  std::map<std::tuple<format::Operation, int64_t, int64_t>, uint32_t> places_;
};

}  // namespace wick::exporting
