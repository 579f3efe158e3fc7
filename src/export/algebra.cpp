#include "export/algebra.h"

#include <cmath>
#include <numeric>

#include "loader/numbers.h"

namespace wick::exporting {
namespace {

using format::Operation;
using RealPolynomial = PolynomialOf<long double>;

// Bounds are rounded inwards to whole numbers, unless rounding errors may have carried them past
// one.
constexpr long double kSlack = 1e-3;

/// The quotient and the remainder.
std::pair<Polynomial, Polynomial> long_division(Polynomial rest, const Polynomial& divisor) {
  const auto& [leading, factor] = *divisor.terms.rbegin();
  Polynomial quotient, remainder;
  while (!rest.terms.empty()) {
    const auto [monomial, coefficient] = *rest.terms.rbegin();
    if (coefficient % factor != 0 || !std::ranges::includes(monomial, leading)) {
      remainder.add(monomial, coefficient);
      rest.terms.erase(monomial);
      continue;
    }
    Monomial others;
    std::ranges::set_difference(monomial, leading, std::back_inserter(others));
    quotient.add(others, coefficient / factor);
    rest = rest - Polynomial::term(others, coefficient / factor) * divisor;
  }
  return {quotient, remainder};
}

}  // namespace

/// Rewrites polynomials in variables that start from 0. Products of those are monotonic, so that
/// `a * b - b` is seen to be positive for any `a` over 1.
class Algebra::Expansion {
 public:
  /// With `by_remainders`, a quotient is its dividend less a remainder, over the divisor. That
  /// keeps its tie to the dividend, and loses what is known of the quotient alone.
  Expansion(const Algebra& algebra, const Box& box, bool by_remainders)
      : algebra_(algebra), box_(box), by_remainders_(by_remainders) {}

  Bounds bounds(const Polynomial& polynomial) {
    const RealPolynomial shifted = expand(polynomial);
    Bounds total{shifted.constant(), shifted.constant()};
    for (auto [monomial, reach] : shifted.terms) {
      for (const int variable : monomial) reach *= widths_[variable];
      if (!monomial.empty()) (reach < 0 ? total.lowest : total.highest) += reach;
    }
    return {std::ceil(total.lowest - kSlack), std::floor(total.highest + kSlack)};
  }

 private:
  RealPolynomial expand(const Polynomial& polynomial) {
    RealPolynomial sum;
    for (const auto& [monomial, coefficient] : polynomial.terms) {
      RealPolynomial product = static_cast<long double>(coefficient);
      for (const int variable : monomial) product = product * expanded(variable);
      sum = std::move(sum) + product;
    }
    return sum;
  }

  const RealPolynomial& expanded(int variable) {
    if (const auto known = known_.find(variable); known != known_.end()) return known->second;
    const Atom& atom = algebra_.atom(variable);
    const RealPolynomial own = RealPolynomial::term({variable});
    if (by_remainders_ && atom.operation == Operation::FloorDivide && atom.b.is_constant() &&
        atom.b.constant() > 0) {
      const auto divisor = static_cast<long double>(atom.b.constant());
      if (const std::optional<int64_t> rest = remainder_of(atom.a, atom.b.constant()))
        return known_[variable] =
                   (expand(atom.a) - static_cast<long double>(*rest)) * (1 / divisor);
      widths_[variable] = divisor - 1;
      return known_[variable] = (expand(atom.a) - own) * (1 / divisor);
    }
    const auto [lowest, highest] = range_of(atom);
    widths_[variable] = highest - lowest;
    return known_[variable] = own + lowest;
  }

  /// If it is the same throughout the box, as that of even sizes by 2 is.
  std::optional<int64_t> remainder_of(const Polynomial& dividend, int64_t divisor) const {
    Words corner;
    for (const Range& range : box_) corner.push_back(range.lowest);
    for (const auto& [monomial, coefficient] : dividend.terms) {
      for (const int variable : monomial) {
        if (variable >= count(box_) || coefficient * box_[variable].step % divisor != 0)
          return std::nullopt;
      }
    }
    return (algebra_.value(dividend, corner) % divisor + divisor) % divisor;
  }

  Bounds range_of(const Atom& atom) {
    if (atom.operation == Operation::Size) {
      const auto [lowest, highest, step] = box_[atom.a.constant()];
      return {static_cast<long double>(lowest), static_cast<long double>(highest)};
    }
    const Bounds a = bounds(atom.a);
    const Bounds b = bounds(atom.b);
    if (atom.operation == Operation::Smaller)
      return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
    if (atom.operation == Operation::Larger)
      return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
    if (atom.operation == Operation::FloorDivide && b.lowest > 0) {
      return {std::floor(std::min(a.lowest / b.lowest, a.lowest / b.highest)),
              std::floor(std::max(a.highest / b.lowest, a.highest / b.highest))};
    }
    const long double magnitude = std::max(-a.lowest, a.highest);
    return {a.lowest >= 0 && b.lowest >= 0 ? 0 : -magnitude, magnitude};
  }

  const Algebra& algebra_;
  const Box& box_;
  bool by_remainders_;
  // By variable.
  std::map<int, RealPolynomial> known_;
  std::map<int, long double> widths_;
};

Algebra::Algebra(Box box) : box_(std::move(box)) {
  for (int number = 0; number < count(box_); ++number) atoms_.push_back({Operation::Size, number});
}

Polynomial Algebra::size(int number) const {
  const auto [lowest, highest, step] = box_[number];
  return lowest == highest ? lowest : Polynomial::term({number});
}

Polynomial Algebra::variable_for(const Atom& atom) {
  const auto variable = static_cast<int>(std::ranges::find(atoms_, atom) - atoms_.begin());
  if (variable == count(atoms_)) atoms_.push_back(atom);
  const Polynomial alone = Polynomial::term({variable});
  const auto [lowest, highest] = Expansion(*this, box_, false).bounds(alone);
  return lowest == highest ? static_cast<int64_t>(lowest) : alone;
}

Polynomial Algebra::floor_divide(const Polynomial& dividend, int64_t divisor) {
  Polynomial whole, rest;
  int64_t common = divisor;
  for (const auto& [monomial, coefficient] : dividend.terms) {
    const int64_t quotient = loader::apply(Operation::FloorDivide, coefficient, divisor);
    whole.add(monomial, quotient);
    rest.add(monomial, coefficient - quotient * divisor);
    if (!monomial.empty()) common = std::gcd(common, coefficient);
  }
  if (rest.is_constant()) return whole;
  for (auto& [monomial, coefficient] : rest.terms) coefficient /= common;
  rest.add({}, 0);
  divisor /= common;
  // One quotient of another is a single one.
  const auto& [leading, factor] = *rest.terms.rbegin();
  if (rest == Polynomial::term(leading) + rest.constant() && leading.size() == 1) {
    if (const Atom inner = atoms_[leading[0]];
        inner.operation == Operation::FloorDivide && inner.b.is_constant())
      return whole +
             floor_divide(inner.a + inner.b * rest.constant(), inner.b.constant() * divisor);
  }
  return whole + variable_for({Operation::FloorDivide, rest, divisor});
}

Polynomial Algebra::divide(Operation operation, const Polynomial& a, const Polynomial& b) {
  if (b == 0) return 0;
  const auto [quotient, remainder] = long_division(a, b);
  if (remainder == 0) return quotient;
  if (!is_at_least(b, 1) || (operation == Operation::Divide && !is_at_least(a, 0)))
    return variable_for({operation, a, b});
  if (b.is_constant()) return floor_divide(a, b.constant());
  if (is_at_least(remainder, 0) && is_at_least(b - remainder, 1)) return quotient;
  return variable_for({Operation::FloorDivide, a, b});
}

Polynomial Algebra::apply(Operation operation, const Polynomial& a, const Polynomial& b) {
  if (operation == Operation::Add) return a + b;
  if (operation == Operation::Multiply) return a * b;
  if (a.is_constant() && b.is_constant())
    return loader::apply(operation, a.constant(), b.constant());
  if (operation == Operation::Divide || operation == Operation::FloorDivide)
    return divide(operation, a, b);
  const auto [lowest, highest] = bounds(a - b, box_);
  if (lowest >= 0 || highest <= 0) return (lowest >= 0) == (operation == Operation::Larger) ? a : b;
  return variable_for({operation, std::min(a, b), std::max(a, b)});
}

int64_t Algebra::value(const Polynomial& polynomial, const Words& sizes) const {
  // It wraps only for sizes that the loader refuses.
  uint64_t sum = 0;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    auto product = static_cast<uint64_t>(coefficient);
    for (const int variable : monomial) {
      const auto& [operation, a, b] = atoms_[variable];
      product *= operation == Operation::Size
                     ? sizes[variable]
                     : loader::apply(operation, value(a, sizes), value(b, sizes));
    }
    sum += product;
  }
  return static_cast<int64_t>(sum);
}

Algebra::Bounds Algebra::bounds(const Polynomial& polynomial, const Box& within) const {
  const Bounds first = Expansion(*this, within, false).bounds(polynomial);
  const Bounds second = Expansion(*this, within, true).bounds(polynomial);
  return {std::max(first.lowest, second.lowest), std::min(first.highest, second.highest)};
}

std::set<int> Algebra::sizes_in(const Polynomial& polynomial) const {
  std::set<int> sizes;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    for (const int variable : monomial) {
      if (variable < count(box_)) sizes.insert(variable);
      sizes.merge(sizes_in(atoms_[variable].a));
      sizes.merge(sizes_in(atoms_[variable].b));
    }
  }
  return sizes;
}

}  // namespace wick::exporting
