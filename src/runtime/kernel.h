// Machine code, and one call of it.
#pragma once

#include <memory>
#include <string>

#include "support/words.h"

namespace wick {

/// The signature of every kernel. `arguments` holds extents, strides and indices into `buffers`;
/// one call does the tasks from `begin` up to `end`. The workspace is the calling thread's own.
using KernelFunction = void (*)(void* const* buffers, const int64_t* arguments, int64_t begin,
                                int64_t end, void* workspace);

/// Loaded machine code, which is unloaded with its last owner.
struct MachineCode {
  KernelFunction function = nullptr;
  std::shared_ptr<void> owner;
};

/// What a profiler calls a step, and the operators whose work it does.
struct KernelLabel {
  std::string name;
  std::vector<std::string> operators;
};

struct KernelCall {
  std::shared_ptr<const MachineCode> code;
  Words arguments;
  int64_t tasks = 1;
  /// How many pay for themselves.
  int threads = 1;
  /// Whether it has several, and is long enough for them to even out their shares.
  bool is_long = false;
  int64_t workspace_bytes = 0;
  // For the profiler and for forecasts.
  std::shared_ptr<const KernelLabel> label;
  Words extents;
  int64_t bytes = 0;
  /// Those of the bytes that were last used in an earlier run, as weights are.
  int64_t lasting_bytes = 0;
  double operations = 0;
  /// The operations of float32 that take as long as those that its method needs.
  double least_operations = 0;
  double cycles = 0;
  /// Those of the thread that has most to do.
  double longest_share = 0;
};

}  // namespace wick
