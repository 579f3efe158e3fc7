#include "export/number_table.h"

namespace wick::exporting {

using enum format::Operation;

uint32_t NumberTable::add(format::Operation operation, int64_t a, int64_t b) {
  const auto [place, is_new] = places_.try_emplace({operation, a, b}, numbers_.size());
  if (is_new) numbers_.emplace_back(operation, a, b);
  return place->second;
}

uint32_t NumberTable::add(const Polynomial& polynomial, const Algebra& algebra) {
  std::optional<uint32_t> sum;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    uint32_t product = constant(coefficient);
    for (const int variable : monomial) {
      const auto& [operation, a, b] = algebra.atom(variable);
      const uint32_t left = operation == Size ? variable : add(a, algebra);
      product =
          add(Multiply, product, add(operation, left, operation == Size ? 0 : add(b, algebra)));
    }
    sum = sum ? add(Add, *sum, product) : product;
  }
  return sum ? *sum : constant(0);
}

uint32_t NumberTable::add(const Guard& guard, const Algebra& algebra) {
  const uint32_t number = add(guard.polynomial, algebra);
  if (guard.relation == Guard::Relation::NotNegative) return number;
  const uint32_t negated = add(Multiply, number, constant(-1));
  if (guard.relation == Guard::Relation::Zero) return add(Smaller, number, negated);
  const uint32_t magnitude = add(Larger, number, negated);
  return add(Add, magnitude, constant(-1));
}

}  // namespace wick::exporting
