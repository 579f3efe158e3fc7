// Cuts a contraction into tasks, each of which multiplies a block of rows by a group of panels.
#pragma once

#include "cpu/kernels/space.h"

namespace wick::kernels {

/// A contraction's domain. The right operand changes along the batch, and not along the rows.
struct ProductAxes {
  AxisList batch;
  AxisList rows;
  Axis columns;
};

ProductAxes product_axes(const Nest& nest, const Words& replay);

/// The axes of the sum, each with its one stride in the left operand.
AxisList depth_axes(const Contraction& contraction, const Words& replay);

struct Problem {
  Extent batches = 1;
  Extent tiles = 1;  // Of rows.
  int64_t most_block_tiles = 1;
  Extent panels = 1;
  double tile_cycles = 0;  // For each panel.
  double row_cycles = 0;   // To fetch or prepare one tile's rows, which each group does anew.
  double width_cost = 1;   // Of panels that are narrower for the sake of many threads.
  int64_t panel_bytes = 0;
  /// Whether the batches lie side by side in each row, as a convolution's groups do. A block then
  /// goes through all of them while its rows are in cache.
  bool batches_are_inner = false;
  // How finely a group's work on a block may be cut further. By default it is one task.
  Extent span_panels = panels;
  Extent fewest_slice_tiles = tiles;
};

template <typename Number>
struct TaskGrid {
  Number tiles;
  Number blocks;  // Of tiles.
  Number panels;
  Number groups;  // Of panels.
  Number span_panels;
  Number spans;   // In each group.
  Number slices;  // Of each block.
  /// The blocks that come before the batches in the order of tasks: all, or 1.
  Number outer_blocks;
};

struct Partition {
  Extent tasks = 1;
  double cycles = 0;
  double longest_share = 0;
  TaskGrid<Extent> grid;
};

Partition partition(const Problem& problem, const Machine& machine);

struct Task {
  loops::Regs batch;
  loops::Reg first_row, end_row;
  loops::Reg first_panel, end_panel;
  /// The thread's next tasks are likely to go on to this panel.
  loops::Reg end_of_group;

  loops::Reg panels() const { return end_panel - first_panel; }
};

/// Slices of a block that follow each other reach the body as one task.
void for_each_task(loops::Builder& builder, const TaskGrid<loops::Reg>& grid,
                   const loops::Regs& batches, loops::Reg rows, int tile_rows,
                   const std::function<void(const Task&)>& body);

}  // namespace wick::kernels
