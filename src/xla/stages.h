// Cuts a graph where the host must step in: at each library call, and after the checks.
//
// Values pass from stage to stage in cells. The first cells are the trace's storages, by number.
// Only the last stage writes those, so a failure before it has changed nothing.
#pragma once

#include "ir/graph.h"
#include "runtime/image.h"
#include "xla/pjrt/module.h"

namespace wick::xla {

struct HostCall {
  /// Its buffers are cells.
  LibraryCall call;
  /// For each of its writes, the cell that has the contents before it.
  std::vector<int> overwritten;
};

struct Stage {
  /// The numbers of its inputs and outputs are those of cells. It may have nothing to compute.
  Graph graph;
  std::optional<HostCall> then;
};

struct Stages {
  std::deque<Stage> stages;
  std::vector<Array> cells;
  /// Storages whose new contents a library call has left in another cell.
  std::vector<Binding> adopted;
};

/// A stage computes only what its checks and its call need, so the last one has most of the work.
Stages cut_into_stages(const Graph& graph);

}  // namespace wick::xla
