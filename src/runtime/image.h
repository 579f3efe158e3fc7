// A compiled program as plain data: machine code, steps with their arguments, and a place for every
// buffer. It refers to nothing of the compiler's, and never changes, so threads may share it.
#pragma once

#include <limits>
#include <variant>

#include "runtime/kernel.h"

namespace wick {

/// Steps are numbered in the order of the phases, each one's kernels and then its interlude.
inline constexpr int kNoStep = std::numeric_limits<int>::max();

/// A buffer that outlives a run, and so is the caller's.
struct Port {
  enum class Role : uint8_t {
    Existing,    // The memory that storage `number` already has. It may be written.
    Fresh,       // New memory, which the caller provides, for storage `number`.
    Returned,    // The same, but a library call allocates it during the run.
    Kept,        // The result of recipe `number`.
    Parameters,  // The trace's scalars.
  };

  Role role = Role::Existing;
  int buffer = 0;
  int number = 0;
  int64_t bytes = 0;
  // Steps.
  int first_use = 0;
  int first_write = 0;
};

/// All that a caller must know to run something.
struct Interface {
  int buffers = 0;
  std::vector<Port> ports;
  /// Whether a run heeds a gate, and may be on any thread.
  bool can_start_early = false;
  /// By scalar, up to the last that is used: the first step that reads it or a later one.
  std::vector<int> first_parameter_uses;
};

/// It lies in the arena, or in the `lender`, a fresh port that is written only later.
struct Temporary {
  int buffer = 0;
  int lender = -1;
  int64_t offset = 0;
};

struct Binding {
  int storage = 0;
  int buffer = 0;
};

struct LibraryCall {
  int instruction = 0;
  bool may_fail = false;
  std::vector<Binding> reads;
  std::vector<Binding> writes;   // Changed in place.
  std::vector<Binding> results;  // Those that something needs.
};

/// Stops the program unless the bool in the buffer is true.
struct Check {
  int buffer = 0;
};

/// Some of a buffer's elements: a strided block, in which indices may select as a scatter's do.
struct Footprint {
  /// Of i64. It has a value for each point of the block.
  struct Index {
    int buffer = 0;
    int64_t offset = 0;
    Words strides;
    /// How far a value of 1 moves. A value outside the bound selects nothing.
    int64_t step = 0;
    int64_t bound = 0;
  };

  int buffer = 0;
  int element_bytes = 1;
  int64_t offset = 0;
  Words shape;
  Words strides;
  std::vector<Index> indices;
};

/// A library call, and what its failure means for the existing ports.
struct Callback {
  LibraryCall call;
  /// Those of its writes that a later failure must be able to undo.
  std::vector<Binding> saved;
  /// What it, and the kernels since the last library call, overwrite for good.
  std::vector<int> overwritten;
};

/// A step that runs outside the team. A footprint is saved, so that a failure can put it back.
using Interlude = std::variant<Check, Footprint, Callback>;

/// One kernel whose tasks several threads share, or a series of small ones for one thread.
struct Job {
  int first_kernel = 0;
  int end_kernel = 0;
  /// How many of the phase's first jobs must be done before it starts.
  int after = 0;
  int first_thread = 0;
  int threads = 1;
};

/// Kernels that run in one parallel region, and what follows them.
struct Phase {
  std::vector<std::shared_ptr<const KernelCall>> kernels;
  /// Empty if the calling thread had better run them all.
  std::vector<Job> jobs;
  std::shared_ptr<const Interlude> then;
  /// Library results that nothing needs after this phase.
  std::vector<int> expired;
};

struct Image {
  Interface interface;
  std::vector<Temporary> temporaries;  // In the order of their buffers.
  std::vector<Phase> phases;
  /// Ports that are saved whole before the first step.
  std::vector<Port> backups;
  int64_t arena_bytes = 0;
  int64_t workspace_bytes = 0;  // For each thread.
  /// The most that the results of library calls take at once.
  int64_t returned_bytes = 0;
};

}  // namespace wick
