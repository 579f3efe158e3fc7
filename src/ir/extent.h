// Sizes, strides and offsets that let one compilation serve many shapes.
//
// The compiler computes with an Extent as with an integer, on the values of the trace at hand.
// Meanwhile a ShapeTape notes each calculation, and the outcome of each comparison as a guard.
// For a trace with other extents the tape is replayed: if every guard holds, the compiler would
// have made the same decisions, so its result is reused with the new numbers.
//
// The tape can also follow other traces as witnesses. A shortcut that holds only by the luck of the
// sizes at hand is passed up if it would shut one of them out.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <vector>

#include "support/words.h"

namespace wick {

class Extent {
 public:
  Extent(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)

  /// The value, which every reuse of the compilation must then share.
  int64_t fixed() const;
  /// The value, with no guard: only for choices where any answer is correct.
  int64_t hint() const { return value_; }
  /// The value in a replay of the tape.
  int64_t in(const Words& replay) const { return is_constant() ? value_ : replay[entry_]; }
  /// The same as an extent. With no replay, it stays on the tape, which must still be recording.
  Extent at(const Words& replay) const { return replay.empty() ? *this : in(replay); }
  /// Equal for extents that are equal in every replay. The first number is its entry, or -1.
  std::array<int64_t, 2> identity() const { return {entry_, value_}; }

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b);
  friend Extent operator/(const Extent& a, const Extent& b);
  friend bool operator==(const Extent& a, const Extent& b);
  friend bool operator<(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a) { return 0 - a; }
  friend Extent operator%(const Extent& a, const Extent& b) { return a - a / b * b; }
  friend bool operator>(const Extent& a, const Extent& b) { return b < a; }
  friend bool operator<=(const Extent& a, const Extent& b) { return !(b < a); }
  friend bool operator>=(const Extent& a, const Extent& b) { return !(a < b); }
  friend std::ostream& operator<<(std::ostream& out, const Extent& a) { return out << a.value_; }
  Extent& operator+=(const Extent& other) { return *this = *this + other; }
  Extent& operator*=(const Extent& other) { return *this = *this * other; }

 private:
  friend class ShapeTape;
  bool is_constant() const { return entry_ < 0; }
  bool is(int64_t constant) const { return is_constant() && value_ == constant; }

  int64_t value_;
  int entry_ = -1;
};

using Shape = std::vector<Extent>;

// Tests for a shortcut that it is also right to pass up. A yes needs every witness to agree, and
// only a yes leaves a guard.
bool coincide(const Extent& a, const Extent& b);
bool coincide(const Shape& a, const Shape& b);
bool is_surely_less(const Extent& a, const Extent& b);
/// Whether its value may be fixed.
inline bool is_steady(const Extent& a) { return coincide(a, a.hint()); }

// Unlike std::min and std::max, these leave no guard.
Extent smaller(const Extent& a, const Extent& b);
Extent larger(const Extent& a, const Extent& b);

Extent numel(const Shape& shape);
/// Each extent's `hint()`.
Words hints_of(const Shape& shape);

class ShapeTape {
 public:
  enum class Step : uint8_t {
    Symbol,
    Add,
    Subtract,
    Multiply,
    Divide,
    Smaller,
    Larger,
    Equal,
    Less
  };

  /// Makes the tape the one that this thread's arithmetic on extents writes to.
  class Recording {
   public:
    explicit Recording(ShapeTape& tape);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

   private:
    ShapeTape* outer_;
  };

  /// Abstracts a trace's extents. 0 and 1 stay constants, as they change what broadcasting means.
  /// Equal extents share a symbol, unless `earlier`, another trace of the same structure, shows
  /// that they vary apart, or a witness does. A witness must have 0 and 1 where `extents` has, and
  /// counts until it fails a guard.
  Shape abstract(const Words& extents, const Words& earlier,
                 const std::vector<Words>& witnesses = {});

  /// Whether a comparison holds for all the sizes that a compilation is meant for.
  using Prover = std::function<bool(Step, const Extent&, const Extent&)>;
  /// In place of `abstract`: a symbol for each size, and a prover in place of witnesses.
  Shape abstract_sizes(const Words& sizes, Prover prover);

  /// The value of every entry for these extents, or nothing if a guard fails.
  std::optional<Words> replay(const Words& extents) const;

  static Extent record(Step step, const Extent& a, const Extent& b);
  /// Whether a comparison holds, also for every witness. If so, it becomes a guard.
  static bool holds_for_all(Step step, const Extent& a, const Extent& b);

  /// A symbol's `a` is its place among the extents.
  struct Entry {
    Step step;
    Extent a, b;
    int64_t value;
  };
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void add(const Entry& entry);

  Shape inputs_;
  std::vector<Entry> entries_;
  std::map<std::array<int64_t, 5>, int> shared_;
  std::vector<Words> witnesses_;  // Each one's value of every entry.
  Prover prover_;
};

}  // namespace wick
