// A nest at actual extents, and the convention by which its numbers reach a kernel.
//
// A kernel's code depends only on its formula and on a Form. Extents, strides and offsets are
// arguments, so layers share kernels and a new input shape seldom needs a new one.
#pragma once

#include <functional>

#include "cpu/model/target.h"
#include "cpu/schedule/schedule.h"
#include "loops/builder.h"

namespace wick::kernels {

struct Axis {
  int64_t extent = 1;
  Words strides;  // By access.
};

using AxisList = std::vector<Axis>;

/// The nest's axes, in a replay of its shape tape, for which `wanted` holds. Axes of extent 1 are
/// dropped, and neighbours that every access walks as one are joined.
AxisList select_axes(const Nest& nest, const Words& replay,
                     const std::function<bool(int axis)>& wanted);
void append_axis(AxisList& axes, Axis axis);
Words values_in(const Shape& extents, const Words& replay);
Axis unit_axis(const Nest& nest);
int64_t volume(const AxisList& axes);

/// Back is -1. Near strides keep the offsets of all lanes within 32 bits, which gather twice as
/// fast as 64.
enum class Stride : uint8_t { Zero, One, Near, Far, Back };

/// What a kernel's code may assume about its accesses.
struct Form {
  Form(const Nest& nest, const AxisList& axes);

  int rank;
  Terms terms;
  std::vector<std::vector<Stride>> strides;  // By access, then by axis.
  std::vector<int> indices;                  // By access: how many.

  std::vector<int> stores() const;
  Words key() const;
};

/// The arguments that `Operands` reads. A generator's own follow them.
Words bind_operands(const Nest& nest, const AxisList& axes, const Words& replay);

/// The kernel's side of `bind_operands`.
class Operands {
 public:
  struct Operand {
    loops::Reg buffer;
    loops::Reg offset;
    loops::Regs strides;
    loops::Regs index_strides;
    loops::Regs index_bounds;
  };

  Operands(loops::Builder& builder, const Form& form);

  /// Reads the generator's next own argument.
  loops::Reg next() { return builder_.argument(position_++); }
  loops::Regs next(int number);

  const loops::Regs& extents() const { return extents_; }
  const Operand& operator[](int access) const { return operands_[access]; }
  /// The position of an access at the given leading coordinates.
  loops::Reg position(int access, const loops::Regs& coordinates) const;
  loops::Reg address(int access, DType dtype, const loops::Regs& coordinates) const;

 private:
  loops::Builder& builder_;
  int position_ = 0;
  loops::Regs extents_;
  std::vector<Operand> operands_;
};

/// Visits the row-major indices of `extents` from position `begin` up to `end`. It divides only
/// once, and then counts like an odometer.
void for_each_index(loops::Builder& builder, loops::Reg begin, loops::Reg end,
                    const loops::Regs& extents,
                    const std::function<void(loops::Reg position, const loops::Regs& index)>& body);

struct Machine {
  Target target;
  int threads = 1;
};

// The cost models count in about a cycle of one core. Below this many, waking the team takes longer
// than it saves.
inline constexpr double kParallelCycles = 6000;
// With this many for each thread, taking over another's tasks saves more than it costs.
inline constexpr double kLongCycles = 60000;
// What lets threads of different speeds end together.
inline constexpr int64_t kTasksPerThread = 24;

/// A kernel that is yet to be looked up or generated, and how to call it.
struct Launch {
  Words key;
  std::function<loops::Kernel()> generate;
  Words arguments;
  int64_t tasks = 1;
  /// An estimate, for all tasks on one thread.
  double cycles = 0;
  int64_t workspace_bytes = 0;
  /// The arithmetic of a contraction, as if it were done directly.
  double operations = 0;

  bool is_parallel(const Machine& machine) const {
    return cycles >= kParallelCycles && tasks > 1 && machine.threads > 1;
  }
  bool is_long(const Machine& machine) const {
    return is_parallel(machine) && tasks > machine.threads &&
           cycles >= kLongCycles * machine.threads;
  }
};

/// For one vector.
double formula_cost(const Terms& terms);
/// Whether repeating the formula's code costs little compile time.
bool is_light(const Terms& terms);
/// How many vectors to compute at once, so that the long chains of elementary functions overlap.
int interleaved_vectors(const Terms& terms);
/// Enough lanes to fill a register with 32-bit values, or with the nest's widest if all are
/// narrower.
int lanes_for(const Nest& nest, const Target& target);

Launch plan_contraction(const Nest& nest, const Words& replay, const Machine& machine);
Launch plan_winograd(const Nest& nest, const Words& replay, const Machine& machine);
/// Gives nothing unless the nest is a depthwise convolution whose windows overlap along its rows.
std::optional<Launch> plan_depthwise(const Nest& nest, const Words& replay, const Machine& machine);
Launch plan_attention(const Routine& attention, const Words& replay, const Machine& machine);
Launch plan_winograd_gradient(const Routine& routine, const Words& replay, const Machine& machine);
/// Gives nothing unless the nest is elementwise, and reads across the order that it writes in.
std::optional<Launch> plan_transposing(const Nest& nest, const Words& replay,
                                       const Machine& machine);
Launch plan_fused_loops(const Nest& nest, const Words& replay, const Machine& machine);

/// Chooses among the generators above.
Launch plan_kernel(const Step& step, const Words& replay, const Machine& machine);

}  // namespace wick::kernels
