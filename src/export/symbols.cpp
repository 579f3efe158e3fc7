#include "export/symbols.h"

namespace wick::exporting {
namespace {

using format::Operation;
using Step = ShapeTape::Step;

// An unproved shortcut is only passed up, and an unproved guard is only kept.
constexpr int64_t kMostProofSteps = 64;
// The tape's division rounds towards zero, which is down once this many divisors have been added.
constexpr int64_t kLift = 1 << 16;

Extent calculate(Operation operation, const Extent& a, const Extent& b) {
  switch (operation) {
    case Operation::Add:
      return a + b;
    case Operation::Multiply:
      return a * b;
    case Operation::FloorDivide:
      return (a + kLift * b) / b - kLift;
    case Operation::Smaller:
      return smaller(a, b);
    case Operation::Larger:
      return larger(a, b);
    default:
      return a / b;
  }
}

}  // namespace

bool Prover::always_holds(const Guard& guard) {
  if (guard.polynomial.is_constant()) return guard.holds_for(guard.polynomial.constant());
  const auto [answer, is_new] = known_.try_emplace(guard);
  if (is_new) {
    answer->second =
        find_gap(algebra, {{guard}}, Words(algebra.box().size()), kMostProofSteps).is_complete;
  }
  return answer->second;
}

Symbols::Symbols(Prover& prover, const Words& point, NumberTable& table)
    : prover_(prover), table_(table) {
  sizes_ = tape_.abstract_sizes(point, [this](Step step, const Extent& a, const Extent& b) {
    return prover_.always_holds(guard_of(step, a, b, true));
  });
  for (Extent& size : sizes_) size = is_constant(size) ? size.hint() : size;
}

Shape Symbols::extents_of(std::span<const format::Number> formulas) const {
  Shape extents;
  for (const format::Number& formula : formulas) {
    const Operation operation = formula.operation();
    extents.push_back(operation == Operation::Constant ? formula.a()
                      : operation == Operation::Size
                          ? sizes_[formula.a()]
                          : calculate(operation, extents[formula.a()], extents[formula.b()]));
  }
  return extents;
}

Polynomial Symbols::polynomial_of(const Extent& extent) {
  const int64_t entry = extent.identity()[0];
  if (entry < 0) return extent.hint();
  if (const auto known = polynomials_.find(entry); known != polynomials_.end())
    return known->second;
  const auto [step, left, right, value] = tape_.entries()[entry];
  Algebra& algebra = prover_.algebra;
  if (step == Step::Symbol) return algebra.size(static_cast<int>(left.hint()));
  const Polynomial a = polynomial_of(left);
  const Polynomial b = polynomial_of(right);
  return polynomials_[entry] = step == Step::Add        ? a + b
                               : step == Step::Subtract ? a - b
                               : step == Step::Multiply ? a * b
                               : step == Step::Divide   ? algebra.apply(Operation::Divide, a, b)
                               : step == Step::Smaller  ? algebra.apply(Operation::Smaller, a, b)
                                                        : algebra.apply(Operation::Larger, a, b);
}

uint32_t Symbols::number_of(const Extent& extent) {
  const int64_t entry = extent.identity()[0];
  if (entry < 0) return table_.add(Operation::Constant, extent.hint());
  const auto [number, is_new] = numbers_.try_emplace(entry);
  if (is_new) number->second = table_.add(polynomial_of(extent), prover_.algebra);
  return number->second;
}

std::vector<uint32_t> Symbols::numbers_of(const Shape& extents) {
  std::vector<uint32_t> numbers;
  for (const Extent& extent : extents) numbers.push_back(number_of(extent));
  return numbers;
}

Guard Symbols::guard_of(Step step, const Extent& a, const Extent& b, bool outcome) {
  using enum Guard::Relation;
  const Polynomial excess = polynomial_of(a) - polynomial_of(b);
  if (step == Step::Equal) return {excess, outcome ? Zero : NotZero};
  return {outcome ? -1 - excess : excess, NotNegative};
}

Guards Symbols::guards() {
  std::set<Guard> open;
  for (const auto& [step, a, b, outcome] : tape_.entries()) {
    if (step < Step::Equal) continue;
    if (Guard guard = guard_of(step, a, b, outcome != 0); !prover_.always_holds(guard))
      open.insert(std::move(guard));
  }
  return {open.begin(), open.end()};
}

Words Symbols::values() const {
  Words values;
  for (const ShapeTape::Entry& entry : tape_.entries()) values.push_back(entry.value);
  return values;
}

}  // namespace wick::exporting
