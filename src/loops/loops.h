// The loop-level IR: one kernel as nested counted loops over scalars and vectors, in SSA form.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "ir/arith.h"

namespace wick::loops {

/// A pointer's dtype is that of the elements it points to.
struct Type {
  DType dtype = DType::I64;
  int lanes = 1;
  bool pointer = false;
};

enum class Kind : uint8_t {
  Constant,  // `immediate` holds a Literal's bits.
  Argument,  // arguments[immediate]
  Buffer,    // buffers[operand]
  Begin,
  End,
  Workspace,
  Scratch,  // `immediate` elements of stack.
  Arith,
  Splat,
  LaneIndex,  // 0, 1, 2, ...
  Slice,      // The operand's lanes from `immediate` on.
  Exchange,   // (a, b). In blocks of |`immediate`| lanes: the even blocks of both, alternately, or
              // the odd ones if it is negative.
  Reverse,    // The operand's lanes, last first.
  Twice,      // Each of the operand's lanes, twice over.
  Dot,        // (sums, left, right) adds the dot product of each lane's two i32. `immediate` is the
              // DType of the left's fields. The right's are signed, and as wide.
  Pairs,      // (sums, left, right), of i32, adds to each half of a lane the two products of u8 and
              // i8 there. Nothing may leave 16 bits.
  Widen,      // From two i8 in each i16, to two i16 in each i32.
  Advance,    // (pointer, elements). A vector of elements gives a vector of pointers.
  Load,       // (pointer, [mask]). Contiguous, or a gather. Masked lanes give zero.
  Store,      // (pointer, value, [mask]). Contiguous, or a scatter.
  Prefetch,   // (pointer), into the cache level `immediate`.
  Loop,       // (begin, end, initial values...) in steps of `immediate`. Its value is the counter.
  Carried,    // (loop). The loop's variable number `immediate`, within its body.
  Final,      // (loop). The same variable after the loop.
};

struct Instruction {
  Kind kind = Kind::Constant;
  Type type;
  std::vector<int> operands;
  int64_t immediate = 0;
  Arith arith = Arith::Add;
  // Loops only: the body, and the variables' values for the next iteration.
  std::vector<int> body;
  std::vector<int> yields;
};

/// Instructions refer to each other by position.
struct Kernel {
  std::string name;
  std::vector<Instruction> instructions;
  std::vector<int> body;
};

std::ostream& operator<<(std::ostream& out, const Kernel& kernel);

}  // namespace wick::loops
