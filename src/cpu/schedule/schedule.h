// The fused graph: buffers, and the steps that fill them in order. Its extents are still symbolic.
#pragma once

#include <variant>

#include "cpu/schedule/nest.h"
#include "ir/graph.h"
#include "runtime/image.h"

namespace wick {

struct Buffer {
  enum class Kind : uint8_t {
    Existing,    // The memory that a storage already has.
    Computed,    // In the arena, or newly allocated if it becomes a storage's.
    Returned,    // Allocated by a library call.
    Kept,        // The result of a recipe.
    Parameters,  // The trace's scalars.
  };

  Kind kind = Kind::Computed;
  DType dtype = DType::F32;
  Extent elements;
  int storage = -1;  // The storage whose memory this is, or becomes.
  int recipe = -1;
};

/// Notes the elements that a later nest overwrites, so that a failure can put them back.
struct Save {
  Access target;
  /// Of i64, over the target's domain: one for each of its index strides.
  std::vector<Access> indices;
};

/// A kernel that is one node of the graph, with nothing fused into it: attention, a gradient, a
/// loop or a sort. Each operand's view has its own shape, and its rows are contiguous.
struct Routine {
  Op op = Op::Attention;
  int64_t immediate = 0;
  DType dtype = DType::F32;
  Shape shape;
  std::vector<Access> operands;
  int result = 0;
  std::string_view origin;
  std::vector<DType> operand_dtypes;
  /// Of a loop. A load's access is the number of an argument, and a store's that of a result.
  Terms body;
  int fed = 0;
  int products = 0;

  std::string name() const { return std::string(traits_of(op).name); }
};

/// Nests that run band by band: a task computes one part of the last one's domain, and first what
/// that needs of the others. What those write stays in the thread's workspace, and so in its cache.
struct Group {
  std::vector<Nest> members;
  /// About how much of the last member's domain a band has.
  int64_t band_elements = 1;
};

using Step = std::variant<Nest, Routine, Group, LibraryCall, Check, Save>;

/// A matrix that is all of a storage, and the panels that hold it.
struct PackedMatrix {
  int storage = 0;
  DType dtype = DType::F32;
  View view;
  /// What reads the panels.
  Contraction contraction;
  /// The last of the program's recipes that reads the storage.
  int last_reader = 0;
};

struct Schedule {
  /// The storage number under which a recipe gives its result.
  static constexpr int kKeptStorage = 1 << 30;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Schedules that run first, unless an earlier run's result still holds.
  std::vector<Schedule> recipes;
  bool is_recipe = false;
  /// Of a recipe: what its result holds, if the program needs that storage for recipes alone.
  std::optional<PackedMatrix> original;
  /// Up to this step, only library calls and nests that follow a Save write to existing storages.
  int last_fallible = -1;
  /// The graph's outputs that are left in the private layout.
  std::vector<Output> private_outputs;
};

struct Use {
  int buffer;
  bool writes;
  int access = -1;  // If a nest touches exactly the positions of this access.
};

std::vector<Use> uses_of(const Nest& nest);
/// Of a group, only the buffers that are not its own.
std::vector<Use> uses_of(const Step& step);
bool may_fail(const Step& step);
bool is_kernel(const Step& step);
/// How many of the trace's first scalars the step needs.
int parameters_read(const Step& step, const Schedule& schedule);
/// All that the step's part of a plan depends on.
Shape extents_of(const Step& step);

/// Groups the nodes of an optimised graph into nests. Every buffer has one value for good.
Schedule fuse(const Graph& graph);

/// Drops the stores that nothing reads, and the nests that this leaves empty.
void remove_dead_stores(Schedule& schedule);

/// Lets the two sides of a transfer share memory, and drops it, where no reader needs the old
/// value. Until the last step that may fail, an existing storage gets only writes that can be
/// undone. It also drops the saves that are not needed for that.
void share_memory(Schedule& schedule);

/// Moves to the end the writes to existing storages that no other step waits for, if that keeps
/// little alive.
void postpone_writes(Schedule& schedule);

/// All four, in order. It also settles the recipes' originals.
Schedule make_schedule(const Graph& graph);

std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

}  // namespace wick
