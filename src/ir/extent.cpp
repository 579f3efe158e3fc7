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
    case Step::Smaller:
      return std::min(a, b);
    case Step::Larger:
      return std::max(a, b);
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

bool coincide(const Extent& a, const Extent& b) {
  return a.identity() == b.identity() || ShapeTape::holds_for_all(Step::Equal, a, b);
}

bool coincide(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, {}, &Extent::hint, &Extent::hint) &&
         std::ranges::equal(a, b, [](const Extent& x, const Extent& y) { return coincide(x, y); });
}

bool is_surely_less(const Extent& a, const Extent& b) {
  return ShapeTape::holds_for_all(Step::Less, a, b);
}

Extent smaller(const Extent& a, const Extent& b) {
  return a.identity() == b.identity() ? a : ShapeTape::record(Step::Smaller, a, b);
}

Extent larger(const Extent& a, const Extent& b) {
  return a.identity() == b.identity() ? a : ShapeTape::record(Step::Larger, a, b);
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
  current_tape->witnesses_.clear();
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
    if (is_new) current_tape->add({step, a, b, result.value_});
    guess = found->second;
  }
  result.entry_ = guess;
  return result;
}

bool ShapeTape::holds_for_all(Step step, const Extent& a, const Extent& b) {
  if (evaluate(step, a.value_, b.value_) == 0) return false;
  if (a.is_constant() && b.is_constant()) return true;
  if (current_tape != nullptr) {
    if (current_tape->prover_) return current_tape->prover_(step, a, b);
    for (const Words& values : current_tape->witnesses_) {
      if (evaluate(step, a.in(values), b.in(values)) == 0) return false;
    }
  }
  record(step, a, b);
  return true;
}

void ShapeTape::add(const Entry& entry) {
  entries_.push_back(entry);
  for (Words& values : witnesses_)
    values.push_back(evaluate(entry.step, entry.a.in(values), entry.b.in(values)));
  if (entry.step >= Step::Equal)
    std::erase_if(witnesses_, [&](const Words& values) { return values.back() != entry.value; });
}

Shape ShapeTape::abstract(const Words& extents, const Words& earlier,
                          const std::vector<Words>& witnesses) {
  witnesses_.resize(witnesses.size());
  std::map<Words, int> symbols;
  Words history;
  for (int i = 0; i < count(extents); ++i) {
    Extent extent = extents[i];
    if (extents[i] != 0 && extents[i] != 1) {
      history.assign({extents[i], earlier[i]});
      for (const Words& witness : witnesses) history.push_back(witness[i]);
      const auto [found, is_new] = symbols.try_emplace(history, count(entries_));
      if (is_new) {
        entries_.push_back({Step::Symbol, i, 0, extents[i]});
        for (int w = 0; w < count(witnesses); ++w) witnesses_[w].push_back(witnesses[w][i]);
      }
      extent.entry_ = found->second;
    }
    inputs_.push_back(extent);
  }
  return inputs_;
}

Shape ShapeTape::abstract_sizes(const Words& sizes, Prover prover) {
  prover_ = std::move(prover);
  for (const int64_t size : sizes) {
    inputs_.emplace_back(size).entry_ = count(entries_);
    entries_.push_back({Step::Symbol, count(inputs_) - 1, 0, size});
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
