// The flat record of operator calls that have not run yet. It knows storages only by number.
//
// A call is spread over three arrays. `structure` holds what a program is specialised on,
// `extents` what only its plan depends on, and `parameters` what can change from run to run.
#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "ir/dtype.h"
#include "ir/view.h"

namespace wick {

class Call;
class Value;
using Lowering = std::vector<Value> (*)(Call&);

/// The host makes one for each overload. It must outlive every trace.
struct Operator {
  std::string_view name;
  Lowering lowering = nullptr;
  /// Whether it can raise an error that depends on its operands' values.
  bool may_fail = false;
};

struct Argument {
  enum class Kind : uint8_t {
    None,
    Tensor,
    Scalar,
    Bool,
    Integer,
    Extent,
    Real,
    Text,
    Device,
    List
  };
  /// How a scalar arrived, which type promotion depends on.
  enum class Form : uint8_t { Number, WrappedNumber, HostTensor };

  Kind kind = Kind::None;
  DType dtype = DType::I64;
  // Tensors.
  int storage = -1;
  View view;
  bool is_written = false;
  // Scalars. One without a parameter number is part of the structure.
  Form form = Form::Number;
  int parameter = -1;
  /// The Literal bits of a Scalar, Bool, Integer or Real.
  int64_t bits = 0;
  Extent extent;
  std::string text;
  std::vector<Argument> items;

  bool is_none() const { return kind == Kind::None; }
  bool is_tensor() const { return kind == Kind::Tensor; }
};

struct Instruction {
  const Operator* op = nullptr;
  /// Whether the options at the call allowed generated code.
  bool may_lower = false;
  /// Whether they asked that each result of a convolution depend on its own window alone.
  bool convolves_directly = false;
  /// What the operands are promoted to.
  DType common_type = DType::F32;
  std::vector<Argument> arguments;
  /// New tensors, each alone in a new storage, or None where the operator gives none.
  std::vector<Argument> results;

  /// The tensors among the arguments, lists included.
  std::vector<const Argument*> tensors() const;
  /// The results, then the arguments that are written.
  std::vector<const Argument*> destinations() const;
};

/// A storage's part in a trace, throughout which it has one element type.
struct Slot {
  DType dtype = DType::F32;
  bool existed = false;  // Whether it had contents before the trace.
  bool is_written = false;
  bool requires_gradient = false;
  /// Whether it will have other contents in the next run, so that nothing is worth keeping of it.
  bool is_changing = false;
  int length_at = 0;  // Where `extents` has its number of elements.
  /// Where `extents` has the rows and columns of its private layout, if the program reads that.
  int layout_at = -1;
  /// If another storage continues it: where `extents` has its rows, and their distance.
  int spacing_at = -1;
  /// The slot that it continues, in the same memory.
  int grows_from = -1;
  /// Whether the program may leave it in the private layout, as nobody is waiting for its bytes.
  bool may_be_private = false;
  /// Whether complex tensors use it, whose offsets must stay even.
  bool has_pairs = false;
  /// The lowest offset of its tensors so far.
  int64_t lowest_offset = std::numeric_limits<int64_t>::max();
  /// Its window. Offsets and the length count from the start.
  int64_t start = 0;
  int64_t end = 0;
};

class Trace {
 public:
  int size() const { return count(starts_); }
  const Words& structure() const { return structure_; }
  const Words& extents() const { return extents_; }
  const Words& parameters() const { return parameters_; }
  const std::vector<Slot>& slots() const { return slots_; }
  int64_t length_of(int slot) const { return extents_[slots_[slot].length_at]; }
  bool may_fail() const { return may_fail_; }
  /// By instruction: a number that stands for its operator.
  Words operators() const;

  /// The instruction that has that place in one of the three arrays, or whose slot does.
  int instruction_with_word(int place) const { return instruction_at(&Cursor::structure, place); }
  int instruction_with_extent(int place) const { return instruction_at(&Cursor::extents, place); }
  int instruction_with_parameter(int place) const {
    return instruction_at(&Cursor::parameters, place);
  }

  Instruction decode(int position) const;
  /// With `extents` standing in for the trace's own.
  Instruction decode(int position, const Shape& extents) const;

  // Writing. Slots are added between instructions. `begin` is followed by one call for each
  // argument and result, and `list` by one for each item.
  int add_slot(DType dtype, int64_t length, bool existed);
  void begin(const Operator& op, bool may_lower, DType common_type, int arguments, int results,
             bool convolves_directly = false);
  void tensor(int slot, std::span<const int64_t> shape, std::span<const int64_t> strides,
              int64_t offset, bool is_written);
  void scalar(Literal value, Argument::Form form, bool is_structural);
  /// A None, Bool, Integer, Real or Device, or the start of a List of that length.
  void plain(Argument::Kind kind, int64_t bits = 0);
  void extent(int64_t value);
  void text(std::string_view characters);

  void note_gradient(int slot) { slots_[slot].requires_gradient = true; }
  void note_pairs(int slot) { slots_[slot].has_pairs = true; }
  void note_backward() { has_backward_ = true; }
  bool has_backward() const { return has_backward_; }
  /// These two come after the last instruction. A weight that is differentiated is about to be
  /// updated, even if a cut leaves that to another program.
  void expect_change(int slot);
  void expect_updates();

  /// These three come after the updates.
  void allow_private_layout(int slot) { slots_[slot].may_be_private = true; }
  void note_private_layout(int slot, int64_t rows, int64_t columns);
  /// The longer slot is first written by a concatenation, whose rows begin with the shorter one's.
  void note_growth(int shorter, int longer, int64_t rows, int64_t pitch);

  /// Lets the program take scalars with equal keys for one, and so share the work on them.
  void join_parameters(const Words& keys);

  /// Narrows each storage that existed to the window that its tensors reach, if that is at most
  /// half of it and not at its start. A loop over the rows of a tensor then has the same extents in
  /// each round, and so one plan. It comes last of all.
  void narrow_to_windows();

  /// Keeps the arrays' capacity, so that recording a step again allocates nothing.
  void clear();

 private:
  struct Cursor {
    int structure, extents, parameters;
  };
  /// A tensor with an offset, and where `extents` has that.
  struct Shifted {
    int slot, rank, offset_at;
  };
  template <typename Extents>
  class Decoder;

  int instruction_at(int Cursor::*array, int place) const;

  Words structure_;
  Words extents_;
  Words parameters_;
  std::vector<Slot> slots_;
  std::vector<Cursor> starts_;
  std::vector<Shifted> shifted_;
  /// By parameter, if they have been joined: the first that equals it.
  std::vector<int> first_equals_;
  bool may_fail_ = false;
  bool has_backward_ = false;
};

}  // namespace wick
