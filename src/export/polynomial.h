// Polynomials with integer coefficients, in variables that are known by number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <vector>

namespace wick::exporting {

/// Its variables in ascending order, each as often as its power.
using Monomial = std::vector<int>;

/// Multiplying keeps this order, so a long division ends.
struct ByDegree {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  }
};

template <typename Coefficient>
struct PolynomialOf {
  PolynomialOf(Coefficient constant = 0) { add({}, constant); }  // NOLINT(*-explicit-constructor)

  static PolynomialOf term(const Monomial& monomial, Coefficient coefficient = 1) {
    PolynomialOf result;
    result.add(monomial, coefficient);
    return result;
  }

  bool is_constant() const { return terms.empty() || terms.rbegin()->first.empty(); }
  Coefficient constant() const {
    return !terms.empty() && terms.begin()->first.empty() ? terms.begin()->second : 0;
  }

  void add(const Monomial& monomial, Coefficient coefficient) {
    if ((terms[monomial] += coefficient) == 0) terms.erase(monomial);
  }

  friend PolynomialOf operator+(PolynomialOf a, const PolynomialOf& b) {
    for (const auto& [monomial, coefficient] : b.terms) a.add(monomial, coefficient);
    return a;
  }
  friend PolynomialOf operator*(const PolynomialOf& a, const PolynomialOf& b) {
    PolynomialOf product;
    for (const auto& [left, x] : a.terms) {
      for (const auto& [right, y] : b.terms) {
        Monomial both;
        std::ranges::merge(left, right, std::back_inserter(both));
        product.add(both, x * y);
      }
    }
    return product;
  }
  friend PolynomialOf operator-(const PolynomialOf& a, const PolynomialOf& b) { return a + b * -1; }
  bool operator==(const PolynomialOf& other) const { return terms == other.terms; }
  bool operator<(const PolynomialOf& other) const { return terms < other.terms; }

  /// None is zero.
  std::map<Monomial, Coefficient, ByDegree> terms;
};

using Polynomial = PolynomialOf<int64_t>;

}  // namespace wick::exporting
