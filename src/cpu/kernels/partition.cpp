#include "cpu/kernels/partition.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "cpu/model/tiles.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;

struct Cut {
  /// There is a multiple of so many blocks, which gives each thread as many tasks.
  int64_t step = 1;
  int64_t groups = 1;
  double cycles = std::numeric_limits<double>::infinity();
};

Extent blocks_of(const Extent& tiles, int64_t most_block_tiles, int64_t step) {
  return smaller(round_up<Extent>(ceil_div<Extent>(tiles, most_block_tiles), step), tiles);
}

/// Splitting rows makes every thread read all the panels, and splitting panels all the rows.
Cut best_cut(const Problem& problem, const Target& target, int64_t threads) {
  const int64_t batches = problem.batches.hint();
  const int64_t all_tiles = problem.tiles.hint();
  const double tile_cycles = problem.tile_cycles * (threads > 1 ? problem.width_cost : 1);
  Cut best;
  for (int64_t groups = 1; groups <= std::min(threads, problem.panels.hint()); ++groups) {
    const int64_t step = threads / std::gcd(threads, batches * groups);
    const int64_t blocks = blocks_of(all_tiles, problem.most_block_tiles, step).hint();
    const int64_t tasks = ceil_div(batches * groups * blocks, threads);
    const int64_t panels = ceil_div(problem.panels.hint(), groups);
    const int64_t tiles =
        std::min(ceil_div(all_tiles * tasks, blocks), ceil_div(all_tiles, blocks) * tasks);
    const bool panels_stay_cached = panels * problem.panel_bytes < target.l2_bytes / 2;
    const int64_t bytes = panels * problem.panel_bytes * (panels_stay_cached ? 1 : tasks);
    const double cycles = static_cast<double>(tiles) *
                              (static_cast<double>(panels) * tile_cycles + problem.row_cycles) +
                          static_cast<double>(bytes) / kBytesPerCycle;
    if (cycles < best.cycles) best = {step, groups, cycles};
  }
  return best;
}

}  // namespace

ProductAxes product_axes(const Nest& nest, const Words& replay) {
  const int last = count(nest.domain) - 1;
  const auto is_batch = [&](int axis) {
    return !coincide(nest.accesses[Contraction::kRight].view.strides[axis].at(replay), 0);
  };
  AxisList rows =
      select_axes(nest, replay, [&](int axis) { return axis < last && !is_batch(axis); });
  const AxisList columns = select_axes(nest, replay, [&](int axis) { return axis == last; });
  // A tile's rows then share cache lines, where the left operand is read across its rows.
  std::stable_sort(rows.begin(), rows.end(), [](const Axis& a, const Axis& b) {
    return a.strides[Contraction::kLeft].hint() != 1 && b.strides[Contraction::kLeft].hint() == 1;
  });
  if (rows.empty()) rows.push_back(unit_axis(nest));
  // A lone column is still the first lane of a masked vector, so every access must move along it.
  const Axis lone_column{1, Shape(nest.accesses.size(), 1)};
  return {select_axes(nest, replay, is_batch), rows, columns.empty() ? lone_column : columns[0]};
}

AxisList depth_axes(const Contraction& contraction, const Words& replay) {
  AxisList axes;
  for (int i = 0; i < count(contraction.depth); ++i)
    append_axis(axes, {contraction.depth[i].at(replay), {contraction.left_strides[i].at(replay)}});
  return axes;
}

Partition partition(const Problem& problem, const Machine& machine) {
  Cut cut = best_cut(problem, machine.target, 1);
  const double cycles = cut.cycles;
  const int threads = machine.threads_for(cycles);
  if (threads > 1) cut = best_cut(problem, machine.target, threads);
  const Extent blocks = blocks_of(problem.tiles, problem.most_block_tiles, cut.step);
  const Extent groups = smaller(cut.groups, problem.panels);
  const Extent spans = ceil_div(ceil_div(problem.panels, groups), problem.span_panels);
  const Extent whole_tasks = problem.batches * groups * blocks * spans;
  const Extent slices = smaller(larger(problem.tiles / blocks / problem.fewest_slice_tiles, 1),
                                ceil_div<Extent>(kTasksPerThread * threads, whole_tasks));
  return {whole_tasks * slices,
          cycles,
          cut.cycles,
          {.tiles = problem.tiles,
           .blocks = blocks,
           .panels = problem.panels,
           .groups = groups,
           .span_panels = problem.span_panels,
           .spans = spans,
           .slices = slices,
           .outer_blocks = problem.batches_are_inner ? blocks : 1}};
}

void for_each_task(loops::Builder& builder, const TaskGrid<Reg>& grid, const Regs& batches,
                   Reg rows, int tile_rows, const std::function<void(const Task&)>& body) {
  const Reg end =
      where(builder.begin() < builder.end(), (builder.end() + grid.slices - 1) / grid.slices, 0);
  for_each_index(
      builder, builder.begin() / grid.slices, end,
      joined(joined({grid.outer_blocks}, batches),
             {grid.groups, grid.blocks / grid.outer_blocks, grid.spans}),
      [&](Reg whole_task, const Regs& index) {
        const Reg group = index.end()[-3];
        const Reg block = index[0] + index.end()[-2];
        const Reg first_tile = block * grid.tiles / grid.blocks;
        const Reg block_tiles = (block + 1) * grid.tiles / grid.blocks - first_tile;
        const auto row_at = [&](Reg task) {
          const Reg slice = minimum(maximum(task - whole_task * grid.slices, 0), grid.slices);
          return minimum((first_tile + slice * block_tiles / grid.slices) * tile_rows, rows);
        };
        const Reg first_panel = group * grid.panels / grid.groups + index.back() * grid.span_panels;
        const Reg end_of_group = (group + 1) * grid.panels / grid.groups;
        // A smaller group may lack the last span.
        builder.loop(first_panel, minimum(first_panel + 1, end_of_group), 1, [&](Reg first) {
          body({part(index, 1, -3), row_at(builder.begin()), row_at(builder.end()), first,
                minimum(first + grid.span_panels, end_of_group), end_of_group});
        });
      });
}

}  // namespace wick::kernels
