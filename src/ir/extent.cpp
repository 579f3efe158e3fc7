#include "ir/extent.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace wick {
namespace {

using Step = ShapeTape::Step;

thread_local ShapeTape* current_tape = nullptr;

/// The entry that a calculation like this one last had, on any tape. Passes repeat a few thousand
/// calculations millions of times, and checking a guess is much quicker than a search.
int& guess_for(const std::array<int64_t, 5>& key) {
  constexpr int kBits = 12;
  thread_local std::array<int, 1 << kBits> guesses{};
  uint64_t hash = 0;
  for (const int64_t word : key) hash = (hash + static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15;
  return guesses[hash >> (64 - kBits)];
}

int64_t evaluate(Step step, int64_t a, int64_t b) {
  switch (step) {
    case Step::Add:
      return a + b;
    case Step::Subtract:
      return a - b;
    case Step::Multiply:
      return a * b;
    // Only a replay whose guards are about to fail can divide by zero.
    case Step::Divide:
      return b == 0 ? 0 : a / b;
    case Step::Equal:
      return a == b;
    case Step::Less:
      return a < b;
    case Step::Symbol:
      break;
  }
  return a;
}

}  // namespace

Extent operator+(const Extent& a, const Extent& b) {
  if (a.is(0)) return b;
  return b.is(0) ? a : ShapeTape::record(Step::Add, a, b);
}

Extent operator*(const Extent& a, const Extent& b) {
  if (a.is(1) || b.is(0)) return b;
  return b.is(1) || a.is(0) ? a : ShapeTape::record(Step::Multiply, a, b);
}

Extent operator-(const Extent& a, const Extent& b) {
  if (a.identity() == b.identity()) return 0;
  return b.is(0) ? a : ShapeTape::record(Step::Subtract, a, b);
}

Extent operator/(const Extent& a, const Extent& b) {
  return b.is(1) || a.is(0) ? a : ShapeTape::record(Step::Divide, a, b);
}

bool operator==(const Extent& a, const Extent& b) {
  return a.identity() == b.identity() || ShapeTape::record(Step::Equal, a, b).value_ != 0;
}

bool operator<(const Extent& a, const Extent& b) {
  return a.identity() != b.identity() && ShapeTape::record(Step::Less, a, b).value_ != 0;
}

int64_t Extent::fixed() const {
  ShapeTape::record(Step::Equal, *this, value_);
  return value_;
}

bool coincide(const Extent& a, const Extent& b) { return a.hint() == b.hint() && a == b; }

bool coincide(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, &Extent::hint, &Extent::hint) && a == b;
}

Extent numel(const Shape& shape) {
  Extent product = 1;
  for (const Extent& extent : shape) product *= extent;
  return product;
}

Words hints_of(const Shape& shape) {
  Words hints;
  for (const Extent& extent : shape) hints.push_back(extent.hint());
  return hints;
}

ShapeTape::Recording::Recording(ShapeTape& tape) : outer_(std::exchange(current_tape, &tape)) {}

ShapeTape::Recording::~Recording() {
  current_tape->shared_.clear();
  current_tape = outer_;
}

Extent ShapeTape::record(Step step, const Extent& a, const Extent& b) {
  Extent result = evaluate(step, a.value_, b.value_);
  if (a.is_constant() && b.is_constant()) return result;
  if (current_tape == nullptr) fail("a symbolic extent was used outside its compilation");
  auto& entries = current_tape->entries_;
  const std::array<int64_t, 5> key = {a.entry_, b.entry_, a.value_, b.value_,
                                      static_cast<int64_t>(step)};
  int& guess = guess_for(key);
  if (guess >= count(entries) || entries[guess].step != step ||
      entries[guess].a.identity() != a.identity() || entries[guess].b.identity() != b.identity()) {
    const auto [found, is_new] = current_tape->shared_.try_emplace(key, count(entries));
    if (is_new) entries.push_back({step, a, b, result.value_});
    guess = found->second;
  }
  result.entry_ = guess;
  return result;
}

Shape ShapeTape::abstract(const Words& extents, const Words& earlier) {
  std::map<std::pair<int64_t, int64_t>, int> symbols;
  for (int i = 0; i < count(extents); ++i) {
    Extent extent = extents[i];
    if (extents[i] != 0 && extents[i] != 1) {
      const auto [found, is_new] = symbols.try_emplace({extents[i], earlier[i]}, count(entries_));
      if (is_new) entries_.push_back({Step::Symbol, i, 0, extents[i]});
      extent.entry_ = found->second;
    }
    inputs_.push_back(extent);
  }
  return inputs_;
}

std::optional<Words> ShapeTape::replay(const Words& extents) const {
  Words values;
  values.reserve(entries_.size());
  for (const auto& [step, a, b, expected] : entries_) {
    values.push_back(step == Step::Symbol ? extents[a.value_]
                                          : evaluate(step, a.in(values), b.in(values)));
    if (step >= Step::Equal && values.back() != expected) return std::nullopt;
  }
  for (int i = 0; i < count(extents); ++i) {
    if (inputs_[i].in(values) != extents[i]) return std::nullopt;
  }
  return values;
}

}  // namespace wick
