// Writes loop-level IR, and cleans it up on the way: a pure instruction is shared with an equal
// earlier one, and lands outside every loop that it does not depend on. LLVM then needs to run
// only its code generator.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "ir/operators.h"
#include "loops/loops.h"
#include "support/words.h"

namespace wick::loops {

class Builder;

/// The result of an instruction. In arithmetic, a scalar beside a vector is splatted. `/` and
/// `%` of scalar i64 are for counts: exact below 2⁵², and arbitrary for a divisor of 0.
struct Reg {
  Builder* builder = nullptr;
  int id = -1;

  explicit operator bool() const { return builder != nullptr; }
  Type type() const;
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  Reg like(Literal literal) const;
  static Reg apply(Arith arith, std::vector<Reg> operands);
};

using Regs = std::vector<Reg>;

class Builder {
 public:
  explicit Builder(std::string name);

  Reg constant(Literal literal);
  Reg index(int64_t value) { return constant({DType::I64, value}); }
  Reg argument(int position);
  Reg buffer(Reg number, DType dtype);
  Reg begin();
  Reg end();
  Reg workspace(DType dtype);
  Reg scratch(DType dtype, int64_t elements);

  /// Any operation but the elementary functions and the conversions.
  Reg arith(Arith arith, Regs operands);
  /// Between types other than the 16-bit floats; math/conversions.h covers those.
  Reg cast(Reg value, DType dtype);
  Reg bitcast(Reg value, DType dtype);
  Reg splat(Reg value, int lanes);
  Reg lane_index(DType dtype, int lanes);
  /// Combines the upper half of a vector with the lower until `lanes` are left. The counts must
  /// differ by a power of two.
  Reg fold(Arith combine, Reg vector, int lanes = 1);
  Reg reverse(Reg vector) { return pure(Kind::Reverse, vector.type(), {vector}); }
  Reg twice_each(Reg vector) {
    return pure(Kind::Twice, {vector.dtype(), 2 * vector.lanes()}, {vector});
  }
  /// Of a square: as many vectors as each has lanes, a power of two.
  Regs transpose(Regs rows);
  /// Of such a square: each lane is the sum of one vector.
  Reg sum_of_each(Regs rows);

  /// `left` is one word of such `factors`. Words of i16 may meet a `right` of i16, which holds
  /// bytes.
  Reg dot(Reg sums, Reg left, Reg right, DType factors);

  /// See Kind::Pairs. `left` is one word.
  Reg add_pairs(Reg halves, Reg left, Reg right);
  /// Adds both halves of each lane to its sum.
  Reg add_halves(Reg sums, Reg halves);

  Reg advance(Reg pointer, Reg elements);
  Reg advance(Reg pointer, int64_t elements) { return advance(pointer, index(elements)); }
  /// Reads memory that no earlier store of the kernel has written, so it may be shared and hoisted.
  Reg load(Reg pointer, int lanes = 1, Reg mask = {});
  /// The same for the 32 bits there, whatever the pointer's type.
  Reg load_word(Reg pointer) { return pure(Kind::Load, {DType::I32}, {pointer}); }
  /// Reads memory in program order.
  Reg reload(Reg pointer, int lanes = 1, Reg mask = {});
  void store(Reg pointer, Reg value, Reg mask = {});
  void prefetch(Reg pointer, int cache_level);

  /// Counts from `begin` while below `end`. The body maps the variables to their next values.
  /// A loop that runs at most once serves as a branch, but pure work may be hoisted out of it.
  Regs loop(Reg begin, Reg end, int64_t step, const Regs& initial,
            const std::function<Regs(Reg counter, const Regs& variables)>& body);
  void loop(Reg begin, Reg end, int64_t step, const std::function<void(Reg counter)>& body);
  /// Runs one of the two, as a bool says.
  void branch(Reg condition, const std::function<void()>& then,
              const std::function<void()>& otherwise);

  const Instruction& operator[](Reg reg) const { return kernel_.instructions[reg.id]; }
  Kernel finish() &&;

 private:
  Reg pure(Kind kind, Type type, const Regs& operands, int64_t immediate = 0,
           Arith arith = Arith::Add);
  Reg ordered(Kind kind, Type type, const Regs& operands, int64_t immediate = 0);
  Reg create(Instruction instruction, int depth);
  std::optional<int64_t> known_integer(Reg reg) const;
  Reg simplify_integers(Arith arith, const Regs& operands);

  Kernel kernel_;
  std::vector<int> depths_;                 // By instruction: how many loops surround it.
  std::vector<std::vector<int>> open_{{}};  // The bodies being written, outermost first.
  std::unordered_map<Words, int, WordsHash> shared_;
};

// Argument-dependent lookup finds the notation through these.
using wick::equal, wick::unequal, wick::minimum, wick::maximum, wick::where, wick::mul_add,
    wick::is_nan, wick::formula;
using wick::operator+, wick::operator-, wick::operator*, wick::operator/, wick::operator%,
    wick::operator&, wick::operator|, wick::operator^, wick::operator~, wick::operator<<,
    wick::operator>>, wick::operator<, wick::operator<=, wick::operator>, wick::operator>=;

}  // namespace wick::loops
