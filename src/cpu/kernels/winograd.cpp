// The generator for Winograd convolutions. A task transforms a block of patches, multiplies them
// point by point with the contraction's register tile, and transforms the products back into the
// epilogue. What lies between stays in the thread's cache.
//
// Transformed 3x3 weights are up to four times as large as plain ones. Where there are few patches,
// the kernel reads the plain ones, and transforms a chunk of channels at a time.
//
// Whether the weights suit the method is known only when it runs. If they do not, the transforms
// become copies, and each result of a patch sums its own window on the same register tile.

#include "cpu/model/winograd.h"

#include <algorithm>

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/generators.h"
#include "cpu/kernels/partition.h"
#include "cpu/kernels/patches.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;
using winograd::Line;

// Each block streams all the weights. Fewer patches than this would wait for them.
constexpr int64_t kFewestBlockPatches = 24;
// A shorter chunk would spend its time on saving sums.
constexpr int64_t kShortestChunk = 32;
// Of transformed weights. A larger chunk was slower even where the second cache had room.
constexpr int64_t kLargestChunkBytes = 176 << 10;
constexpr int kTaps = 9;  // Of plain weights.

enum class Weights : uint8_t { Transformed, Packed, Plain, Reversed };

struct Shaping {
  TileShape tile;
  EpilogueShape epilogue;
  WinogradTiling tiling;
  bool has_ragged_channels = false;
  Weights weights = Weights::Transformed;
  bool may_be_direct = false;

  int points() const { return tiling.points(); }
  // The spare vector keeps the rows of a tile out of one cache set.
  int64_t products_per_patch() const { return int64_t{points()} * tile.width() + tile.lanes; }
};

template <typename Number>
struct Arguments {
  NestArguments<Number> nest;
  TaskGrid<Number> tasks;
  // Of the images.
  std::vector<Number> extents;
  std::vector<Number> strides;
  std::vector<Number> grid;  // Of the patches.
  // Of plain weights.
  Number output_stride;
  Number channel_stride;
  Number chunk;
  Number prefetches;  // Whether the images are too large for the second cache.
  // Within the workspace.
  Number patch_stride;
  Number point_stride;
  Number weight_point_stride;
  Number inputs_at;
  Number weights_at;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Form& form,
            const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        shaping_(shaping),
        shape_(shaping.tile),
        tiling_(shaping.tiling),
        dtype_(form.terms[0].dtype),
        operands_(builder, form, arguments.nest),
        tile_(builder_, shape_, dtype_),
        epilogue_(builder_, form, operands_, shaping.epilogue),
        zero_(builder_.index(0)),
        images_{operands_.address(Contraction::kLeft, dtype_, {}), arguments.extents,
                arguments.strides},
        weights_(operands_.address(Contraction::kRight, dtype_, {})),
        products_(builder_.workspace(dtype_)),
        inputs_(builder_.advance(products_, arguments.inputs_at)),
        transformed_(builder_.advance(products_, arguments.weights_at)),
        results_(builder_.scratch(dtype_, int64_t{tiling_.results()} * shape_.width())),
        is_direct_(shaping.may_be_direct
                       ? builder_.load(operands_.address(Contraction::kIsDirect, DType::Bool, {}))
                       : builder_.constant({DType::Bool, 0})) {}

  void generate() {
    for_each_task(
        builder_, arguments_.tasks, {},
        arguments_.grid[0] * arguments_.grid[1] * arguments_.grid[2], shape_.rows,
        [&](const Task& task) {
          const auto for_block = [&](const std::function<void(Reg, const Regs&)>& body) {
            for_each_patch(builder_, task.first_row, task.end_row, arguments_.grid, tiling_, body);
          };
          for_block([&](Reg patch, const Regs& corner) { transform_input(patch, corner); });
          builder_.loop(task.first_panel, task.end_panel, 1, [&](Reg panel) {
            const Reg column = panel * shape_.width();
            for_each_chunk([&](const Chunk& chunk) {
              if (is_plain()) transform_weights(column, chunk);
              multiply(task, column, chunk);
            });
            for_block([&](Reg patch, const Regs& corner) {
              builder_.branch(
                  is_direct_, [&] { copy_output(patch); }, [&] { transform_output(patch); });
              finish(corner, column);
            });
          });
        });
  }

 private:
  struct Chunk {
    Reg first;  // Channel.
    Reg length;
    Reg inputs;
  };

  bool is_plain() const { return shaping_.weights != Weights::Transformed; }
  Reg channels() const { return images_.extents[3]; }
  Reg columns() const { return operands_.extents().back(); }
  Reg products_of(Reg patch) {
    return builder_.advance(products_, patch * shaping_.products_per_patch());
  }

  void for_each_chunk(const std::function<void(const Chunk&)>& body) {
    if (!is_plain()) return body({zero_, channels(), inputs_});
    builder_.loop(
        zero_, (channels() + arguments_.chunk - 1) / arguments_.chunk, 1, [&](Reg number) {
          const Reg first = number * arguments_.chunk;
          body({first, minimum(channels() - first, arguments_.chunk),
                builder_.advance(inputs_, number * arguments_.point_stride * shaping_.points())});
        });
  }

  // What a patch repeats beyond the image only reaches results that are dropped.
  void transform_input(Reg patch, const Regs& corner) {
    for_each_chunk([&](const Chunk& chunk) {
      const Reg target = builder_.advance(chunk.inputs, patch * arguments_.patch_stride);
      const auto transform = [&] {
        builder_.loop(zero_, chunk.length, shape_.lanes, [&](Reg channel) {
          transform_patch(images_, corner, chunk.first + channel, tiling_, shape_.lanes,
                          shaping_.has_ragged_channels, builder_.advance(target, channel),
                          arguments_.point_stride);
        });
      };
      builder_.branch(
          is_direct_, [&] { copy_input(corner, chunk, target); }, transform);
    });
  }

  void copy_input(const Regs& corner, const Chunk& chunk, Reg target) {
    builder_.loop(zero_, builder_.index(shaping_.points()), 1, [&](Reg point) {
      const Regs pixel = {corner[0], corner[1] + point / tiling_.points(1),
                          corner[2] + point % tiling_.points(1)};
      const Reg source = images_.pixel(pixel, 0, 0, chunk.first);
      builder_.loop(zero_, chunk.length, shape_.lanes, [&](Reg channel) {
        const Reg mask =
            shaping_.has_ragged_channels ? tail_mask(chunk.length - channel, shape_.lanes) : Reg();
        builder_.store(
            builder_.advance(builder_.advance(target, point * arguments_.point_stride), channel),
            builder_.reload(builder_.advance(source, channel), shape_.lanes, mask));
      });
    });
  }

  /// The point that lies where element `number` of a smaller rectangle with rows of `across` does.
  Reg point_of(Reg number, int across) const {
    return number / across * tiling_.points(1) + number % across;
  }

  /// The lowest address among a channel's taps for the first column.
  Reg taps_of(Reg channel) {
    return builder_.advance(builder_.advance(weights_, channel * arguments_.channel_stride),
                            shaping_.weights == Weights::Reversed ? 1 - kTaps : 0);
  }

  Reg packed_taps_of(Reg column, Reg channel) {
    return builder_.advance(weights_, (column * channels() + channel * shape_.width()) * kTaps);
  }

  /// Of one channel, for the vector of outputs at `shift` in the panel.
  Regs load_taps(Reg column, Reg shift, Reg channel) {
    Regs taps;
    if (shaping_.weights == Weights::Packed) {
      const Reg first = builder_.advance(packed_taps_of(column, channel), shift);
      for (int64_t tap = 0; tap < kTaps; ++tap)
        taps.push_back(builder_.load(builder_.advance(first, tap * shape_.width()), shape_.lanes));
      return taps;
    }
    while (count(taps) < kTaps) {
      taps = joined(taps, load_transposed(builder_.advance(taps_of(channel), count(taps)),
                                          arguments_.output_stride, column + shift, columns(),
                                          builder_.index(kTaps - count(taps)), shape_.lanes));
    }
    taps.resize(kTaps);
    if (shaping_.weights == Weights::Reversed) std::reverse(taps.begin(), taps.end());
    return taps;
  }

  void transform_weights(Reg column, const Chunk& chunk) {
    builder_.loop(zero_, builder_.index(shape_.width()), shape_.lanes, [&](Reg shift) {
      builder_.loop(zero_, chunk.length, 1, [&](Reg channel) {
        const Regs taps = load_taps(column, shift, chunk.first + channel);
        const Reg target = builder_.advance(transformed_, channel * shape_.width() + shift);
        const auto put = [&](int y, int x, Reg point) {
          store_point(target, arguments_.weight_point_stride, tiling_.points(1), y, x, point);
        };
        const auto copy = [&] {
          for (int tap = 0; tap < kTaps; ++tap) put(tap / 3, tap % 3, taps[tap]);
        };
        builder_.branch(is_direct_, copy, [&] {
          winograd::transform_both_axes(
              tiling_.taps, [&](int y, int x) { return taps[3 * y + x]; },
              [&](const Regs& line, int axis) {
                return winograd::to_points(line, Line::Taps, tiling_.points(axis));
              },
              put);
        });
      });
    });
  }

  /// Each point's products ask for a share of the plain weights that are transformed next.
  void prefetch_weights(Reg column, const Chunk& chunk, Reg point) {
    const Reg is_last = chunk.first + chunk.length >= channels();
    const Reg first = where(is_last, 0, chunk.first + chunk.length);
    const Reg next_column = where(is_last, column + shape_.width(), column);
    const Reg share = (arguments_.chunk + (shaping_.points() - 1)) / shaping_.points();
    const Reg end = minimum(first + minimum((point + 1) * share, arguments_.chunk), channels());
    builder_.loop(first + point * share, end, 1, [&](Reg channel) {
      builder_.loop(next_column, minimum(next_column + shape_.width(), columns()), 1,
                    [&](Reg output) {
                      builder_.prefetch(
                          builder_.advance(taps_of(channel), output * arguments_.output_stride), 2);
                    });
    });
  }

  /// The next point's weights, or the taps that are transformed next.
  Lookahead lookahead(Reg packed, Reg column, const Chunk& chunk, Reg term, Reg tile, Reg tiles) {
    if (shaping_.weights == Weights::Transformed) {
      return tile_.share_of(builder_.advance(packed, arguments_.weight_point_stride), chunk.length,
                            tile, tiles);
    }
    if (shaping_.weights != Weights::Packed) return {};
    const Reg calls = tiles * shaping_.points();
    const Reg step = (calls + (kTaps * shape_.elements_in<int64_t>(shape_.unroll) - 1)) / calls;
    return {builder_.advance(packed_taps_of(column, chunk.first + chunk.length),
                             (term * tiles + tile) * step * (chunk.length / shape_.unroll)),
            step};
  }

  /// The sums of the chunks so far, which the tile will add to.
  void prefetch_sums(Reg sums) {
    for (int64_t row = 0; row < shape_.rows; ++row) {
      for (int64_t shift = 0; shift < shape_.width(); shift += kLineBytes / size_of(dtype_))
        builder_.prefetch(builder_.advance(sums, row * shaping_.products_per_patch() + shift), 1);
    }
  }

  /// Each point's products ask for a share of the block's results, and of the next block's inputs.
  void prefetch_patches(const Task& task, Reg column, Reg point) {
    const Reg patches = task.end_row - task.first_row;
    const auto share_start = [&](Reg part) {
      return task.first_row + minimum(part, shaping_.points()) * patches / shaping_.points();
    };
    const Reg first = share_start(point);
    const Reg end = where(arguments_.prefetches > 0, share_start(point + 1), first);
    const Reg is_last = column + shape_.width() >= task.end_panel * shape_.width();
    for_each_patch(builder_, first, end, arguments_.grid, tiling_, [&](Reg, const Regs& corner) {
      for_each_result(corner, [&](const Regs& outer, Reg) {
        epilogue_.prefetch(outer, column, minimum(column + shape_.width(), columns()));
      });
    });
    for_each_patch(builder_, first + patches, where(is_last, end, first) + patches, arguments_.grid,
                   tiling_, [&](Reg, const Regs& corner) {
                     const Reg start = images_.pixel(corner, 0, 0, zero_);
                     builder_.loop(zero_, builder_.index(tiling_.points(0)), 1, [&](Reg y) {
                       const Reg line = builder_.advance(start, y * images_.strides[1]);
                       builder_.loop(zero_, images_.strides[2] * tiling_.results(1),
                                     kLineBytes / size_of(dtype_), [&](Reg x) {
                                       builder_.prefetch(builder_.advance(line, x), 2);
                                     });
                     });
                   });
  }

  void multiply(const Task& task, Reg column, const Chunk& chunk) {
    const Reg patches = task.end_row - task.first_row;
    const Reg tiles = (patches + (shape_.rows - 1)) / shape_.rows;
    const Reg first_point =
        is_plain() ? transformed_
                   : builder_.advance(weights_, column * shaping_.points() * channels());
    const Reg row_stride = builder_.index(shaping_.products_per_patch());
    // A term is one point, or one tap of one result.
    const int results = tiling_.results();
    const Reg terms = where(is_direct_, results * tiling_.taps[0] * tiling_.taps[1],
                            builder_.index(shaping_.points()));
    builder_.loop(zero_, terms, 1, [&](Reg term) {
      const Reg tap = point_of(term / results, tiling_.taps[1]);
      const Reg result = point_of(term % results, tiling_.results(1));
      const Reg point = where(is_direct_, result, term);
      const Reg packed = builder_.advance(
          first_point, where(is_direct_, tap, term) * arguments_.weight_point_stride);
      const Reg inputs = builder_.advance(
          chunk.inputs, where(is_direct_, result + tap, term) * arguments_.point_stride);
      const Reg adds = (is_direct_ & (tap > 0)) | (chunk.first > 0);
      if (shaping_.weights >= Weights::Plain) prefetch_weights(column, chunk, term);
      if (!is_plain()) prefetch_patches(task, column, term);
      builder_.loop(zero_, tiles, 1, [&](Reg tile) {
        Regs left;
        for (int row = 0; row < shape_.rows; ++row) {
          left.push_back(builder_.advance(
              inputs, minimum(tile * shape_.rows + row, patches - 1) * arguments_.patch_stride));
        }
        const Reg sums = builder_.advance(products_of(tile * shape_.rows), point * shape_.width());
        if (is_plain()) prefetch_sums(sums);
        const RegisterTile::State state =
            tile_.start(packed, lookahead(packed, column, chunk, term, tile, tiles));
        tile_.save(tile_.multiply(state, left, chunk.length, builder_.index(1)), sums, row_stride,
                   adds);
      });
    });
  }

  void copy_output(Reg patch) {
    const int width = shape_.width();
    builder_.loop(zero_, builder_.index(tiling_.results()), 1, [&](Reg result) {
      const Reg sums =
          builder_.advance(products_of(patch), point_of(result, tiling_.results(1)) * width);
      builder_.loop(zero_, builder_.index(width), shape_.lanes, [&](Reg shift) {
        builder_.store(builder_.advance(results_, result * width + shift),
                       builder_.reload(builder_.advance(sums, shift), shape_.lanes));
      });
    });
  }

  void transform_output(Reg patch) {
    builder_.loop(zero_, builder_.index(shape_.width()), shape_.lanes, [&](Reg shift) {
      const auto at = [&](Reg start, int across, int y, int x) {
        return builder_.advance(builder_.advance(start, shift),
                                int64_t{y * across + x} * shape_.width());
      };
      winograd::transform_both_axes(
          {tiling_.points(0), tiling_.points(1)},
          [&](int y, int x) {
            return builder_.reload(at(products_of(patch), tiling_.points(1), y, x), shape_.lanes);
          },
          [&](const Regs& line, int axis) {
            return winograd::from_points(line, Line::Results, tiling_.results(axis));
          },
          [&](int y, int x, Reg result) {
            builder_.store(at(results_, tiling_.results(1), y, x), result);
          });
    });
  }

  /// The body gets a result's coordinates, and its number in the patch. The epilogue may have split
  /// or joined the axes of the result, but counts its rows alike.
  void for_each_result(const Regs& corner, const std::function<void(const Regs&, Reg)>& body) {
    const Reg height = images_.extents[1] - (tiling_.taps[0] - 1);
    const Reg width = images_.extents[2] - (tiling_.taps[1] - 1);
    builder_.loop(zero_, minimum(height - corner[1], tiling_.results(0)), 1, [&](Reg y) {
      const Reg first = (corner[0] * height + corner[1] + y) * width + corner[2];
      const Reg end = first + minimum(width - corner[2], tiling_.results(1));
      for_each_index(
          builder_, first, end, part(operands_.extents(), 0, -1),
          [&](Reg row, const Regs& outer) { body(outer, y * tiling_.results(1) + row - first); });
    });
  }

  void finish(const Regs& corner, Reg column) {
    const Reg end_column = minimum(column + shape_.width(), columns());
    for_each_result(corner, [&](const Regs& outer, Reg number) {
      if (is_plain())
        epilogue_.prefetch(outer, end_column, minimum(end_column + shape_.width(), columns()));
      epilogue_.finish(outer, column, end_column,
                       builder_.advance(results_, number * shape_.width()));
    });
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Shaping& shaping_;
  const TileShape& shape_;
  const WinogradTiling& tiling_;
  DType dtype_;
  Operands operands_;
  RegisterTile tile_;
  Epilogue epilogue_;
  Reg zero_;
  Images images_;
  Reg weights_;
  Reg products_;     // [patch, point, column]
  Reg inputs_;       // [chunk, point, patch, channel]
  Reg transformed_;  // [point, channel, column]
  Reg results_;
  Reg is_direct_;
};

}  // namespace

std::optional<Launch> plan_winograd(const Nest& nest, const Words& replay, const Machine& machine) {
  if (!nest.contraction || nest.contraction->op != Op::Winograd) return std::nullopt;
  const Contraction& contraction = *nest.contraction;
  const Target& target = machine.target;
  const auto [batch, rows, columns] = product_axes(nest, replay);
  const DType dtype = nest.terms[0].dtype;
  const int64_t element = size_of(dtype);
  const Shape input = extents_at(contraction.depth, replay);
  const int64_t channels = input[3].fixed();
  const WinogradTiling& tiling = contraction.tiling;
  Shape grid = {input[0]};
  for (const int axis : {0, 1})
    grid.push_back(ceil_div<Extent>(input[1 + axis] - tiling.taps[axis] + 1, tiling.results(axis)));
  const Extent patches = grid[0] * grid[1] * grid[2];

  const bool is_plain = contraction.transforms_weights;
  const bool is_packed = contraction.panel_width != 0;
  const Shape weight_strides = is_packed ? Shape(3) : extents_at(contraction.right_strides, replay);
  const SharedProduct shared = winograd_product(patches.hint(), columns.extent.hint(), target);
  const int width =
      is_packed ? contraction.panel_width
                : winograd_panel_width(shared.rows, shared.columns, true, target, machine.threads);
  Shaping shaping{.tile = tile_for(patches.hint(), width, dtype, target), .tiling = tiling};
  TileShape& tile = shaping.tile;
  shaping.epilogue = epilogue_for(nest.terms, columns.extent, width, tile.lanes);
  shaping.may_be_direct = contraction.operands > Contraction::kIsDirect;
  shaping.has_ragged_channels = channels % tile.lanes != 0;
  if (is_plain) {
    shaping.weights = is_packed                ? Weights::Packed
                      : weight_strides[2] == 1 ? Weights::Plain
                                               : Weights::Reversed;
  }
  tile.unroll = channels % 4 == 0 ? 4 : 1;

  const int64_t points = shaping.points();
  const int64_t longest_chunk =
      std::max(std::min(target.l2_bytes / 3, kLargestChunkBytes) / (points * width * element),
               kShortestChunk);
  const int64_t chunk =
      is_plain ? round_up<int64_t>(ceil_div(channels, ceil_div(channels, longest_chunk)), 16)
               : channels;
  const int64_t chunks = ceil_div(channels, chunk);
  const int64_t patch_stride = is_plain ? chunk : spread_stride(chunk, dtype).hint();
  const int64_t patch_bytes = (points * patch_stride + shaping.products_per_patch()) * element;
  const auto tiles = ceil_div<Extent>(patches, tile.rows);
  const int64_t block_patches = is_plain ? kMostWinogradPatches
                                         : std::clamp(target.l2_bytes / 2 / patch_bytes,
                                                      kFewestBlockPatches, kMostWinogradPatches);
  const Extent block_tiles = smaller(block_patches / tile.rows, tiles);
  if (is_packed) {
    tile.prefetches =
        prefetches_per_turn(tile, dtype, block_tiles.hint() * (is_plain ? points / kTaps : 1));
  }

  const auto tile_points = static_cast<double>(tile.rows * points);
  const Partition split = partition(
      {.tiles = tiles,
       .most_block_tiles = block_patches / tile.rows,
       .panels = ceil_div<Extent>(columns.extent, width),
       .tile_cycles =
           tile_points * tile.vectors * (static_cast<double>(channels) / 2 + kTransformCycles),
       .row_cycles = tile_points * static_cast<double>(channels) / tile.lanes * kTransformCycles,
       .width_cost = cost_of_width(shared, width, dtype, target),
       .panel_bytes = points * channels * width * element},
      machine);

  const Extent point_stride = spread_stride(block_tiles * tile.rows * patch_stride, dtype);
  const Extent weight_point_stride = is_plain ? spread_stride(chunk * width, dtype) : chunk * width;
  const Extent inputs_at =
      spread_stride(block_tiles * tile.rows * shaping.products_per_patch(), dtype);
  const Extent weights_at = inputs_at + chunks * points * point_stride;
  const AxisList axes = joined(rows, {columns});
  const Arguments<Extent> arguments{.nest = arguments_of(nest, axes, replay),
                                    .tasks = split.grid,
                                    .extents = input,
                                    .strides = extents_at(contraction.left_strides, replay),
                                    .grid = grid,
                                    .output_stride = weight_strides[0],
                                    .channel_stride = weight_strides[1],
                                    .chunk = chunk,
                                    .prefetches = (volume(axes) + numel(input)).hint() * element >
                                                  target.l2_bytes * machine.threads,
                                    .patch_stride = patch_stride,
                                    .point_stride = point_stride,
                                    .weight_point_stride = weight_point_stride,
                                    .inputs_at = inputs_at,
                                    .weights_at = weights_at};
  Launch launch = make_launch<Generator>(nest, arguments, form_of(nest, axes), shaping);
  launch.tasks = split.tasks;
  launch.cycles = split.cycles;
  launch.longest_share = split.longest_share;
  launch.workspace_bytes = (weights_at + (is_plain ? points * weight_point_stride : 0)) * element;
  launch.operations = 2.0 * tiling.taps[0] * tiling.taps[1] * estimate(volume(axes)) *
                      static_cast<double>(channels);
  launch.operation_cost = tiling.share_of_products();
  return launch;
}

}  // namespace wick::kernels
