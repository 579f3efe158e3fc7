// A nest at actual extents, and how its numbers reach a kernel.
//
// A kernel's code depends only on its formula and on a Form. Extents, strides and offsets are
// arguments, so layers share kernels and a new input shape seldom needs a new one.
#pragma once

#include <functional>

#include "cpu/model/machine.h"
#include "cpu/schedule/schedule.h"
#include "loops/builder.h"

namespace wick::kernels {

struct Axis {
  Extent extent = 1;
  Shape strides;  // By access.
  /// The loads that take their stride only at every second position.
  std::vector<int> halved;
};

using AxisList = std::vector<Axis>;

/// The nest's axes, in a replay of its shape tape, for which `wanted` holds. Axes of extent 1 are
/// dropped, and neighbours that every access walks as one are joined.
AxisList select_axes(const Nest& nest, const Words& replay,
                     const std::function<bool(int axis)>& wanted);
void append_axis(AxisList& axes, Axis axis);
Shape extents_at(const Shape& extents, const Words& replay);
Axis unit_axis(const Nest& nest);
Extent volume(const AxisList& axes);
inline bool is_multiple(const Extent& extent, int64_t step) { return coincide(extent % step, 0); }
inline bool is_at_most(const Extent& extent, const Extent& limit) {
  return is_surely_less(extent, limit + 1);
}
/// For the cost models.
inline double estimate(const Extent& extent) { return static_cast<double>(extent.hint()); }

/// Back is -1. Near strides keep the offsets of all lanes within 32 bits, which gather twice as
/// fast as 64. Half is 1 at every second position.
enum class Stride : uint8_t { Zero, One, Near, Far, Back, Half };

/// What a kernel's code may assume about its accesses.
struct Form {
  int rank;
  Terms terms;
  std::vector<std::vector<Stride>> strides;  // By access, then by axis.

  std::vector<int> stores() const;
};

Form form_of(const Nest& nest, const AxisList& axes);

template <typename Number>
struct AccessArguments {
  Number buffer;
  Number offset;
  std::vector<Number> strides;
  std::vector<Number> index_strides;
  std::vector<Number> index_bounds;
};

template <typename Number>
struct NestArguments {
  std::vector<Number> extents;
  std::vector<AccessArguments<Number>> accesses;
};

NestArguments<Extent> arguments_of(const Nest& nest, const AxisList& axes, const Words& replay);

/// An operand of a routine, which has a shape of its own.
template <typename Number>
struct ViewArguments {
  Number buffer;
  Number offset;
  std::vector<Number> shape;
  std::vector<Number> strides;
};

ViewArguments<Extent> arguments_of(const Access& operand, const Words& replay);
loops::Reg start_of(const ViewArguments<loops::Reg>& view, DType dtype);

/// A nest's arguments, with the strides that its form fixes as constants.
class Operands {
 public:
  using Operand = AccessArguments<loops::Reg>;

  Operands(loops::Builder& builder, const Form& form, const NestArguments<loops::Reg>& arguments);

  const loops::Regs& extents() const { return extents_; }
  const Operand& operator[](int access) const { return operands_[access]; }
  /// The position of an access at the given leading coordinates.
  loops::Reg position(int access, const loops::Regs& coordinates) const;
  loops::Reg address(int access, DType dtype, const loops::Regs& coordinates) const;

 private:
  loops::Builder& builder_;
  const Form& form_;
  loops::Regs extents_;
  std::vector<Operand> operands_;
};

/// Visits the row-major indices of `extents` from position `begin` up to `end`. It divides only
/// once, and then counts like an odometer.
void for_each_index(loops::Builder& builder, loops::Reg begin, loops::Reg end,
                    const loops::Regs& extents,
                    const std::function<void(loops::Reg position, const loops::Regs& index)>& body);

/// For one vector.
double formula_cost(const Terms& terms);
/// Whether repeating the formula's code costs little compile time.
bool is_light(const Terms& terms);
/// How many vectors to compute at once, so that the long chains of elementary functions overlap.
int interleaved_vectors(const Terms& terms);
/// Enough lanes to fill a register with 32-bit values, or with the nest's widest if all are
/// narrower.
int lanes_for(const Nest& nest, const Target& target);

}  // namespace wick::kernels
