// The generator for matmul and direct convolution: a register tile, the loops over the sum, and a
// fused epilogue.
//
// The left operand is read in place, one broadcast element at a time, so it may have any strides
// and its rows may overlap, as a convolution's windows do. Rows are numbered across all the row
// axes, so a tile may span image rows and images, and a 7x7 map wastes no more than a matrix does.
//
// The sum is a list of runs along its innermost axis, and a long one is done in stages. One stage
// of a span of panels stays in the second cache, and a tile's rows in the first, while they meet
// each of those panels. A right operand that is not packed yet is packed there.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/generators.h"
#include "cpu/kernels/partition.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"
#include "loops/math/conversions.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;

// A block's rows and a stage's runs are listed on the stack. More rows reuse each panel longer.
constexpr int64_t kMostBlockRows = 528;
constexpr int64_t kMostStageRuns = 128;
// A wider span reads the left operand less often, and gives the epilogue longer rows.
constexpr int64_t kWidestSpan = 192;
// A longer stage saves its sums less often, but a tile's rows must fit the first cache.
constexpr int64_t kLongestStageBytes = 3072;
// A stream needs no stages for the cache's sake, but one sum of more terms would round too much.
constexpr int64_t kLongestStreamedStage = 2048;
// The sums of more stages than this are added up in f64.
constexpr int64_t kMostNarrowStages = 128;
// A left operand that is read across its rows takes a cache line for each step.
constexpr int64_t kLongestStridedStage = 256;
// Each slice of a block fetches its panels again, and packs them again unless they are packed.
constexpr int64_t kFewestSliceTiles = 4;
// While packing. The rows are too short for the hardware to follow.
constexpr int64_t kRowsAhead = 8;
// About what memory delivers during its own latency.
constexpr int64_t kStreamingDistance = 4096;

enum class Packing : uint8_t { Done, Rows, Columns, Gathered };

struct Shaping {
  TileShape tile;
  EpilogueShape epilogue;
  int batch_rank = 0;
  bool runs_are_contiguous = false;
  bool has_stages = false;
  DType sums_dtype = DType::F32;  // Between the stages.
  /// Whether one tile alone reads each panel, and so prefetches within it.
  bool streams = false;
  Packing packing = Packing::Done;
  DType right_dtype = DType::F32;

  // The spare vector spreads the rows over the cache's sets.
  int64_t sums_stride() const { return kWidestSpan + tile.lanes; }
  int64_t sums_bytes() const {
    return (has_stages ? kMostBlockRows : tile.rows) * sums_stride() * size_of(sums_dtype);
  }
};

/// How the sum is cut. Either a stage holds whole runs, or a run is cut into pieces of one stage.
struct Stages {
  bool cuts_runs;
  Extent pieces, run_length, runs_per_stage;
};

template <typename Number>
struct Arguments {
  NestArguments<Number> nest;
  TaskGrid<Number> grid;
  Number rows;
  Number depth;
  // The axes that number the runs, and the way along one, in the left operand.
  std::vector<Number> run_extents;
  std::vector<Number> run_strides;
  Number step;
  Number runs;
  Number whole_run;
  Number run_length;  // Within one stage.
  Number runs_per_stage;
  // Of a right operand that is not packed.
  Number depth_stride;
  Number column_stride;
  Number prefetched_rows;        // Of each tile, for the epilogue.
  std::vector<Number> matrices;  // As in the contraction.
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Form& form,
            const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        shaping_(shaping),
        shape_(shaping.tile),
        dtype_(form.terms[0].dtype),
        operands_(builder, form, arguments.nest),
        tile_(builder_, shape_, dtype_),
        epilogue_(builder_, form, operands_, shaping.epilogue),
        zero_(builder_.index(0)),
        row_extents_(part(operands_.extents(), shaping.batch_rank, -1)),
        row_table_(builder_.scratch(DType::I64, (kMostBlockRows + shape_.rows) * table_width())),
        run_table_(builder_.scratch(DType::I64, kMostStageRuns)),
        step_(shaping.runs_are_contiguous
                  ? builder.index(shape_.has_words() ? terms_per_word(shape_.left_dtype) : 1)
                  : arguments.step) {}

  // A task multiplies one block of rows by one span of panels.
  void generate() {
    const Reg runs = arguments_.runs;
    const Reg whole_run = arguments_.whole_run;
    const Reg run_length = arguments_.run_length;
    const Reg runs_per_stage = arguments_.runs_per_stage;
    for_each_block([&](const Task& task) {
      list_rows(task);
      if (!shaping_.has_stages) {
        list_runs(zero_, runs);
        return multiply_block(task, {zero_, runs, run_length});
      }
      builder_.loop(zero_, (runs + runs_per_stage - 1) / runs_per_stage, 1, {zero_},
                    [&](Reg number, const Regs& start) {
                      const Reg first = number * runs_per_stage;
                      const Reg end = minimum(first + runs_per_stage, runs);
                      const Stage stage{start[0], end - first,
                                        minimum(run_length, whole_run - start[0] % whole_run)};
                      list_runs(first, end);
                      multiply_block(task, stage);
                      return Regs{stage.start + stage.depth()};
                    });
    });
  }

 private:
  struct Stage {
    Reg start;  // In the whole sum.
    Reg runs;
    Reg run_length;

    Reg depth() const { return runs * run_length; }
  };

  // A ragged matmul's task has one matrix, and learns only here which rows meet it.
  void for_each_block(const std::function<void(const Task&)>& body) {
    if (arguments_.matrices.empty()) {
      return for_each_task(builder_, arguments_.grid,
                           part(operands_.extents(), 0, shaping_.batch_rank), arguments_.rows,
                           shape_.rows, body);
    }
    const Reg matrices = arguments_.matrices[0];
    const auto start_of_rows = [&](Reg matrix) {
      const Reg given =
          builder_.load(builder_.advance(operands_.address(Contraction::kEnds, DType::I64, {}),
                                         maximum(matrix - 1, 0) * arguments_.matrices[2]));
      return where(matrix < matrices,
                   where(matrix > 0, minimum(maximum(given, 0), arguments_.rows), 0),
                   arguments_.rows);
    };
    for_each_task(builder_, arguments_.grid, {matrices}, builder_.index(1), 1, [&](Task task) {
      const Reg matrix = std::exchange(task.batch, {})[0];
      const Reg end = start_of_rows(matrix + 1);
      const int64_t block = kMostBlockRows / shape_.rows * shape_.rows;
      matrix_start_ = matrix * arguments_.matrices[1];
      builder_.loop(start_of_rows(matrix), end, block, [&](Reg first) {
        task.first_row = first;
        task.end_row = minimum(first + block, end);
        body(task);
      });
    });
  }

  // A row's entry holds its position in the left operand, then its coordinates.
  int64_t table_width() const { return count(row_extents_) + 1; }
  Reg table_entry(Reg row, int64_t field) {
    return builder_.advance(builder_.advance(row_table_, row * table_width()), field);
  }

  Regs coordinates_of(const Task& task, Reg row) {
    Regs outer = task.batch;
    for (int field = 1; field < table_width(); ++field)
      outer.push_back(builder_.reload(table_entry(row, field)));
    return outer;
  }

  void list_rows(const Task& task) {
    for_each_index(
        builder_, task.first_row, task.end_row, row_extents_, [&](Reg row, const Regs& index) {
          const Regs entry =
              joined({operands_.position(Contraction::kLeft, joined(task.batch, index))}, index);
          for (int field = 0; field < count(entry); ++field)
            builder_.store(table_entry(row - task.first_row, field), entry[field]);
        });
    // The rows that fill the last tile repeat the first, and the epilogue skips them.
    const Reg rows = task.end_row - task.first_row;
    builder_.loop(rows, rows + (shape_.rows - 1), 1, [&](Reg row) {
      builder_.store(table_entry(row, 0), builder_.reload(row_table_));
    });
  }

  void list_runs(Reg first, Reg end) {
    if (arguments_.run_extents.empty()) return;
    for_each_index(builder_, first, end, arguments_.run_extents, [&](Reg run, const Regs& index) {
      Reg position = zero_;
      for (int axis = 0; axis < count(index); ++axis)
        position = position + index[axis] * arguments_.run_strides[axis];
      builder_.store(builder_.advance(run_table_, run - first), position);
    });
  }

  Reg right_of(const Task& task) {
    return builder_.advance(
        operands_.address(Contraction::kRight, shaping_.right_dtype, task.batch), matrix_start_);
  }

  /// A stage of the span's panel number `panel`.
  Reg packed(const Task& task, const Stage& stage, Reg panel) {
    if (shaping_.packing == Packing::Done) {
      return builder_.advance(
          right_of(task),
          shape_.elements_in((task.first_panel + panel) * arguments_.depth + stage.start));
    }
    const Reg start =
        builder_.advance(builder_.workspace(dtype_), shaping_.sums_bytes() / size_of(dtype_));
    return builder_.advance(start, panel * ((stage.depth() + shape_.lanes) * shape_.width()));
  }

  void pack(const Task& task, const Stage& stage) {
    const int lanes = shape_.lanes;
    const Reg source = builder_.advance(right_of(task), stage.start * arguments_.depth_stride);
    const Reg columns = operands_.extents().back();
    const auto put = [&](Reg panel, Reg k, Reg shift, int64_t down, Reg values) {
      const Reg row = builder_.advance(packed(task, stage, panel), k * shape_.width());
      builder_.store(builder_.advance(builder_.advance(row, shift), down * shape_.width()),
                     convert(values, dtype_));
    };
    const auto column_of = [&](Reg panel) { return (task.first_panel + panel) * shape_.width(); };
    if (shaping_.packing == Packing::Columns) {
      return builder_.loop(zero_, task.panels(), 1, [&](Reg panel) {
        builder_.loop(zero_, builder_.index(shape_.width()), lanes, [&](Reg shift) {
          builder_.loop(zero_, stage.depth(), lanes, [&](Reg k) {
            const Regs rows =
                load_transposed(builder_.advance(source, k), arguments_.column_stride,
                                column_of(panel) + shift, columns, stage.depth() - k, lanes);
            for (int i = 0; i < lanes; ++i) {
              put(panel, k, shift, i, rows[i]);
              const Reg next_column = column_of(panel) + shift + (lanes + i);
              builder_.prefetch(builder_.advance(builder_.advance(source, k),
                                                 next_column * arguments_.column_stride),
                                1);
            }
          });
        });
      });
    }
    builder_.loop(zero_, stage.depth(), 1, [&](Reg k) {
      builder_.loop(zero_, task.panels(), 1, [&](Reg panel) {
        for (int64_t shift = 0; shift < shape_.width(); shift += lanes) {
          const Reg column = column_of(panel) + shift;
          const Reg across =
              shaping_.packing == Packing::Rows
                  ? column
                  : (builder_.lane_index(DType::I64, lanes) + column) * arguments_.column_stride;
          const Reg address =
              builder_.advance(builder_.advance(source, k * arguments_.depth_stride), across);
          if (shaping_.packing == Packing::Rows &&
              shift * size_of(shaping_.right_dtype) % kLineBytes == 0)
            builder_.prefetch(builder_.advance(address, arguments_.depth_stride * kRowsAhead), 1);
          put(panel, k, builder_.index(shift), 0,
              builder_.load(address, lanes,
                            shape_.is_ragged ? tail_mask(columns - column, lanes) : Reg()));
        }
      });
    });
  }

  /// What this panel's place in the cache takes next: its next stage, or the next span's panel.
  Lookahead lookahead(const Task& task, const Stage& stage, Reg panel, Reg tile, Reg tiles) {
    if (shape_.prefetches == 0) return {};
    const Reg present = packed(task, stage, panel);
    if (shaping_.streams) {
      return {builder_.advance(present, kStreamingDistance / size_of(present.dtype())),
              builder_.index(shape_.elements_in<int64_t>(shape_.unroll))};
    }
    const Reg has_successor = task.end_panel + panel < task.end_of_group;
    Reg rows_on = where(has_successor, task.panels() * arguments_.depth - stage.start, 0);
    if (shaping_.has_stages) rows_on = where(is_last(stage), rows_on, stage.depth());
    return tile_.share_of(builder_.advance(present, shape_.elements_in(rows_on)), stage.depth(),
                          tile, tiles);
  }

  Reg is_last(const Stage& stage) const { return stage.start + stage.depth() >= arguments_.depth; }

  void multiply_block(const Task& task, const Stage& stage) {
    if (shaping_.packing != Packing::Done) pack(task, stage);
    const Reg block_rows = task.end_row - task.first_row;
    const Reg tiles = (block_rows + (shape_.rows - 1)) / shape_.rows;
    const Reg first_column = task.first_panel * shape_.width();
    const Reg end_column = minimum(task.end_panel * shape_.width(), operands_.extents().back());
    const Reg rows_per_panel = (arguments_.prefetched_rows + task.panels() - 1) / task.panels();
    const Reg stride = builder_.index(shaping_.sums_stride());
    builder_.loop(zero_, tiles, 1, [&](Reg tile) {
      const Reg first = tile * shape_.rows;
      Reg end = minimum(first + shape_.rows, block_rows);  // Of the rows to finish.
      Reg sums = builder_.workspace(shaping_.sums_dtype);
      if (shaping_.has_stages) {
        end = where(is_last(stage), end, first);
        sums = builder_.advance(sums, first * stride);
      }
      const Regs left = rows_of_tile(first);
      builder_.loop(zero_, task.panels(), 1, [&](Reg panel) {
        const Reg fetched = first + panel * rows_per_panel;
        builder_.loop(fetched, minimum(fetched + rows_per_panel, end), 1, [&](Reg row) {
          epilogue_.prefetch(coordinates_of(task, row), first_column, end_column);
        });
        const Reg shift = panel * shape_.width();
        const RegisterTile::State state =
            tile_.start(packed(task, stage, panel), lookahead(task, stage, panel, tile, tiles));
        tile_.save(multiply_tile(state, left, first_column + shift, stage),
                   builder_.advance(sums, shift), stride,
                   shaping_.has_stages ? stage.start > 0 : Reg());
      });
      builder_.loop(first, end, 1, [&](Reg row) {
        epilogue_.finish(coordinates_of(task, row), first_column, end_column,
                         builder_.advance(sums, (row - first) * stride));
      });
    });
  }

  Regs rows_of_tile(Reg first) {
    const Reg base = builder_.buffer(operands_[Contraction::kLeft].buffer, shape_.left_dtype);
    Regs left;
    for (int row = 0; row < shape_.rows; ++row)
      left.push_back(
          builder_.advance(base, builder_.reload(table_entry(first, row * table_width()))));
    return left;
  }

  RegisterTile::State multiply_tile(const RegisterTile::State& state, const Regs& left, Reg column,
                                    const Stage& stage) {
    const auto add_run = [&](const Regs& sums, Reg position) {
      Regs moved;
      for (const Reg row : left)
        moved.push_back(builder_.advance(row, shape_.is_depthwise ? position + column : position));
      return tile_.multiply(sums, moved, stage.run_length, step_,
                            operands_.extents().back() - column);
    };
    if (arguments_.run_extents.empty()) return add_run(state, zero_);
    return builder_.loop(zero_, stage.runs, 1, state, [&](Reg run, const Regs& sums) {
      return add_run(sums, builder_.reload(builder_.advance(run_table_, run)));
    });
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Shaping& shaping_;
  const TileShape& shape_;
  DType dtype_;
  Operands operands_;
  RegisterTile tile_;
  Epilogue epilogue_;
  Reg zero_;
  Reg matrix_start_ = zero_;  // In the right operand.
  Regs row_extents_;
  Reg row_table_;
  Reg run_table_;
  Reg step_;
};

Stages cut_sum(Extent runs, Extent run_length, Extent longest, int unroll) {
  if (!is_at_most(run_length, longest)) {
    const auto length =
        round_up<Extent>(ceil_div(run_length, ceil_div(run_length, longest)), std::lcm(16, unroll));
    return {true, ceil_div(run_length, length), length, 1};
  }
  return {false, 1, run_length,
          ceil_div(runs, ceil_div(runs, smaller(longest / run_length, kMostStageRuns)))};
}

/// About as many as `fit`, and if it can be, whole steps for the epilogue.
int64_t panels_in_span(const TileShape& tile, double fit) {
  const int64_t step = 4 / std::gcd(4, tile.vectors);
  const int64_t panels = std::lround(fit / static_cast<double>(step)) * step;
  return std::clamp<int64_t>(panels, 1, kWidestSpan / tile.width());
}

Packing packing_for(const Shape& right_strides) {
  return coincide(right_strides[1], 1)   ? Packing::Rows
         : coincide(right_strides[0], 1) ? Packing::Columns
                                         : Packing::Gathered;
}

}  // namespace

std::optional<Launch> plan_contraction(const Nest& nest, const Words& replay,
                                       const Machine& machine) {
  if (!nest.contraction) return std::nullopt;
  const Contraction& contraction = *nest.contraction;
  const Target target = seen_by_tile(machine.target, contraction.left_dtype,
                                     contraction.has_nibbles, contraction.has_pairs);
  const auto [batch, rows, columns] = product_axes(nest, replay);
  AxisList runs = depth_axes(contraction, replay);
  // From here on, a step of the sum is a word of so many terms.
  const int terms = contraction.op == Op::Depthwise ? 1 : terms_per_word(contraction.left_dtype);
  if (terms > 1) runs.back() = {runs.back().extent / terms, {terms}};
  const Extent depth = volume(runs);
  const Axis run = runs.empty() ? Axis{1, {1}} : runs.back();
  if (!runs.empty()) runs.pop_back();

  const DType dtype = nest.terms[0].dtype;
  const bool is_packed = contraction.panel_width != 0;
  const Shape matrices = extents_at(contraction.matrices, replay);
  const bool is_ragged = !matrices.empty();
  const Extent batches = is_ragged ? matrices[0] : volume(batch);
  // Of a ragged matmul, on average.
  const Extent batch_rows = is_ragged ? ceil_div(volume(rows), batches) : volume(rows);
  const SharedProduct shared{batches.hint(), batch_rows.hint(), columns.extent.hint(),
                             size_of(dtype) / kBytesPerCycle};
  const int width =
      is_packed ? contraction.panel_width : panel_width(shared, dtype, target, machine.threads);
  const Shape right_strides = is_packed ? Shape(2)
                                        : Shape{contraction.right_strides[0].at(replay),
                                                contraction.right_strides[1].at(replay)};
  const int64_t whole_row_bytes =
      int64_t{width} * size_of(is_packed ? contraction.right_dtype : dtype);
  const int64_t panel_row_bytes = contraction.has_nibbles
                                      ? whole_row_bytes * terms * kBlockRows / kBlockTerms
                                      : whole_row_bytes;

  Shaping shaping{.tile = tile_for(shared.rows, width, dtype, target),
                  .batch_rank = count(batch),
                  .runs_are_contiguous = coincide(run.strides[0], terms),
                  .packing = is_packed ? Packing::Done : packing_for(right_strides),
                  .right_dtype = contraction.right_dtype};
  TileShape& tile = shaping.tile;
  tile.is_depthwise = contraction.op == Op::Depthwise;
  tile.is_ragged = (tile.is_depthwise || !is_packed) && !is_multiple(columns.extent, width);
  tile.left_dtype = contraction.left_dtype;
  tile.has_nibbles = contraction.has_nibbles;
  tile.has_pairs = contraction.has_pairs;
  tile.unroll = tile.has_nibbles ? kBlockTerms / terms
                : shaping.runs_are_contiguous && is_steady(run.extent)
                    ? depth_unroll(run.extent.hint())
                    : 1;
  const auto tiles = ceil_div<Extent>(batch_rows, tile.rows);
  if (is_packed && !tile.is_depthwise) {
    shaping.streams = tiles.hint() == 1;
    tile.prefetches = prefetches_per_turn(tile, contraction.right_dtype, tiles.hint());
  }

  const int64_t span_bytes = target.l2_bytes / 4;
  const int64_t longest = !shaping.runs_are_contiguous ? kLongestStridedStage
                          : shaping.streams            ? kLongestStreamedStage
                                            : std::min(kLongestStageBytes / size_of(dtype),
                                                       span_bytes / panel_row_bytes);
  const Stages stages = cut_sum(volume(runs), run.extent, longest, tile.unroll);
  if (stages.cuts_runs) runs.push_back({stages.pieces, {stages.run_length * run.strides[0]}});
  shaping.has_stages = stages.cuts_runs || !is_at_most(volume(runs), stages.runs_per_stage);
  shaping.sums_dtype =
      is_float(dtype) && !is_at_most(volume(runs), kMostNarrowStages * stages.runs_per_stage)
          ? DType::F64
          : dtype;
  const Extent stage_depth = stages.runs_per_stage * stages.run_length;
  // A stream's stages follow each other only within one panel.
  const int64_t span_panels =
      shaping.streams && shaping.has_stages
          ? 1
          : panels_in_span(
                tile, static_cast<double>(span_bytes) / estimate(stage_depth * panel_row_bytes));
  shaping.epilogue = epilogue_for(nest.terms, columns.extent, span_panels * width, tile.lanes);

  const auto panels = ceil_div<Extent>(columns.extent, width);
  const int64_t row_bytes =
      size_of(dtype) * (shaping.runs_are_contiguous ? run.extent : depth).hint();
  const int64_t row_stride = rows.back().strides[Contraction::kLeft].hint();
  const bool batches_are_inner =
      is_packed && !batch.empty() &&
      std::abs(batch.back().strides[Contraction::kLeft].hint()) < row_stride;
  // Each span reads the block's rows again, and so does each inner batch.
  int64_t block_rows = kMostBlockRows;
  if (batches_are_inner) {
    block_rows = std::clamp(span_bytes / (row_stride * size_of(tile.left_dtype)),
                            kMostBlockRows / 16, kMostBlockRows);
  } else if (is_packed) {
    block_rows = std::clamp(span_bytes / row_bytes, kMostBlockRows / 2, kMostBlockRows);
  }
  const Partition split =
      partition({.batches = batches,
                 .tiles = is_ragged ? 1 : tiles,
                 .most_block_tiles = block_rows / tile.rows,
                 .panels = panels,
                 .tile_cycles = static_cast<double>(tile.rows * tile.vectors) *
                                (is_ragged ? estimate(tiles) : 1) *
                                (estimate(depth) / 2 + formula_cost(nest.terms)),
                 .row_cycles = static_cast<double>(tile.is_depthwise ? 0 : tile.rows * row_bytes) /
                               kBytesPerCycle,
                 .width_cost = cost_of_width(shared, width, dtype, target),
                 .panel_bytes = depth.hint() * panel_row_bytes,
                 .batches_are_inner = batches_are_inner,
                 .span_panels = span_panels,
                 .fewest_slice_tiles = is_packed ? kFewestSliceTiles : 4 * kFewestSliceTiles},
                machine);

  const AxisList axes = joined(joined(batch, rows), {columns});
  const bool results_are_far = volume(axes).hint() * size_of(dtype) > span_bytes;
  Arguments<Extent> arguments{.nest = arguments_of(nest, axes, replay),
                              .grid = split.grid,
                              .rows = volume(rows),
                              .depth = depth,
                              .step = run.strides[0],
                              .runs = volume(runs),
                              .whole_run = run.extent,
                              .run_length = stages.run_length,
                              .runs_per_stage = stages.runs_per_stage,
                              .depth_stride = right_strides[0],
                              .column_stride = right_strides[1],
                              .prefetched_rows = results_are_far ? tile.rows : 0,
                              .matrices = matrices};
  for (const Axis& axis : runs) {
    arguments.run_extents.push_back(axis.extent);
    arguments.run_strides.push_back(axis.strides[0]);
  }
  Launch launch = make_launch<Generator>(nest, arguments, form_of(nest, axes), shaping);
  launch.tasks = split.tasks;
  launch.cycles = split.cycles;
  launch.longest_share = split.longest_share;
  launch.workspace_bytes =
      shaping.sums_bytes() +
      (is_packed ? 0 : size_of(dtype) * span_panels * (stage_depth + tile.lanes) * width);
  launch.operations = 2 * terms * estimate(volume(axes)) * estimate(depth);
  launch.operation_cost = size_of(dtype) / (4.0 * terms);
  return launch;
}

}  // namespace wick::kernels
