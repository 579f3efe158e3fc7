// The generator for the weight's gradient of a 3x3 convolution, by Winograd's method run backwards.
// Both the input and the result's gradient are transformed, and their products are summed over the
// patches before they are transformed to taps.
//
// A task has one part of the patches and a group of the gradient's panels. It goes through the
// patches in stages, and within each through the input's channels in blocks that stay in cache.

#include <numeric>

#include "cpu/kernels/generators.h"
#include "cpu/kernels/patches.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"
#include "cpu/model/winograd.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;
using winograd::Line;

// Bounds the workspace.
constexpr int64_t kWidestGroup = 256;

struct Shaping {
  TileShape tile;
  WinogradTiling tiling;
  bool has_ragged_channels = false;

  int points() const { return tiling.points(); }
  int block() const { return round_up(kFewestBlockChannels, std::lcm(tile.rows, tile.lanes)); }
  int64_t products_per_channel() const { return int64_t{points()} * tile.width() + tile.lanes; }
};

template <typename Number>
struct Arguments {
  ViewArguments<Number> input;
  ViewArguments<Number> gradient;
  Number result;             // A buffer.
  std::vector<Number> grid;  // Of the patches.
  Number parts;
  Number groups;
  Number panels;
  Number slices;  // Of the channels, in whole blocks.
  Number stages;
  // Within the workspace. The strides lead from one point to the next.
  Number input_stride;
  Number gradient_stride;
  Number inputs_at;
  Number gradients_at;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        shaping_(shaping),
        shape_(shaping.tile),
        tiling_(shaping.tiling),
        tile_(builder_, shape_, DType::F32),
        zero_(builder_.index(0)),
        input_(images_of(arguments.input)),
        gradient_(images_of(arguments.gradient)),
        result_(builder_.buffer(arguments.result, DType::F32)),
        products_(builder_.workspace(DType::F32)),
        inputs_(builder_.advance(products_, arguments.inputs_at)),
        gradients_(builder_.advance(products_, arguments.gradients_at)) {}

  void generate() {
    const Reg parts = arguments_.parts;
    const Reg groups = arguments_.groups;
    const Reg panels = arguments_.panels;
    const Reg slices = arguments_.slices;
    const Reg blocks = (channels() + (shaping_.block() - 1)) / shaping_.block();
    const Reg stages = arguments_.stages;
    const Reg patches = arguments_.grid[0] * arguments_.grid[1] * arguments_.grid[2];
    for_each_index(
        builder_, builder_.begin(), builder_.end(), {parts, groups, slices},
        [&](Reg, const Regs& task) {
          const Reg first_panel = task[1] * panels / groups;
          const Reg end_panel = (task[1] + 1) * panels / groups;
          const Reg first_channel = task[2] * blocks / slices * shaping_.block();
          const Reg end_channel =
              minimum((task[2] + 1) * blocks / slices * shaping_.block(), channels());
          builder_.loop(zero_, stages, 1, [&](Reg stage) {
            const Reg number = task[0] * stages + stage;
            const Reg first = number * patches / (parts * stages);
            const Reg end = (number + 1) * patches / (parts * stages);
            const auto gradients_of = [&](Reg panel) {
              return builder_.advance(
                  gradients_,
                  (panel - first_panel) * arguments_.gradient_stride * shaping_.points());
            };
            for_each_patch(builder_, first, end, arguments_.grid, tiling_,
                           [&](Reg patch, const Regs& corner) {
                             builder_.loop(first_panel, end_panel, 1, [&](Reg panel) {
                               transform_gradient(
                                   corner, panel,
                                   builder_.advance(gradients_of(panel), patch * shape_.width()));
                             });
                           });
            builder_.loop(first_channel, end_channel, shaping_.block(), [&](Reg channel) {
              const Reg length = minimum(channels() - channel, shaping_.block());
              transform_inputs(first, end, channel, length);
              builder_.loop(first_panel, end_panel, 1, [&](Reg panel) {
                multiply(gradients_of(panel), length, end - first);
                const Reg row = (task[0] * panels + panel) * channels() + channel;
                add_taps(builder_.advance(result_, row * (9 * shape_.width())), length, stage > 0);
              });
            });
          });
        });
  }

 private:
  static Images images_of(const ViewArguments<Reg>& view) {
    return {start_of(view, DType::F32), view.shape, view.strides};
  }
  Reg channels() const { return input_.extents[3]; }

  // Beyond the image the gradient is zero, which cancels whatever the input's patch repeats there.
  void transform_gradient(const Regs& corner, Reg panel, Reg target) {
    builder_.loop(zero_, builder_.index(shape_.width()), shape_.lanes, [&](Reg shift) {
      const Reg column = panel * shape_.width() + shift;
      const Reg columns = gradient_.extents[3] - column;
      winograd::transform_both_axes(
          {tiling_.results(0), tiling_.results(1)},
          [&](int y, int x) {
            const auto length = [&](int axis, int step) {
              return tail_mask(where(corner[axis] + step < gradient_.extents[axis], columns, 0),
                               shape_.lanes);
            };
            return builder_.reload(gradient_.pixel(corner, y, x, column), shape_.lanes,
                                   length(1, y) & length(2, x));
          },
          [&](const Regs& line, int axis) {
            return winograd::to_points(line, Line::Results, tiling_.points(axis));
          },
          [&](int y, int x, Reg point) {
            store_point(builder_.advance(target, shift), arguments_.gradient_stride,
                        tiling_.points(1), y, x, point);
          });
    });
  }

  void transform_inputs(Reg first, Reg end, Reg channel, Reg length) {
    for_each_patch(builder_, first, end, arguments_.grid, tiling_,
                   [&](Reg patch, const Regs& corner) {
                     const Reg target = builder_.advance(inputs_, patch * shaping_.block());
                     builder_.loop(zero_, length, shape_.lanes, [&](Reg shift) {
                       transform_patch(input_, corner, channel + shift, tiling_, shape_.lanes,
                                       shaping_.has_ragged_channels,
                                       builder_.advance(target, shift), arguments_.input_stride);
                     });
                   });
  }

  // The rows that fill the last tile hold leftovers, and their products are not used.
  void multiply(Reg gradients, Reg length, Reg patches) {
    const Reg tiles = (length + (shape_.rows - 1)) / shape_.rows;
    const Reg row_stride = builder_.index(shaping_.products_per_channel());
    builder_.loop(zero_, builder_.index(shaping_.points()), 1, [&](Reg point) {
      const Reg packed = builder_.advance(gradients, point * arguments_.gradient_stride);
      builder_.loop(zero_, tiles, 1, [&](Reg tile) {
        const Reg first =
            builder_.advance(inputs_, point * arguments_.input_stride + tile * shape_.rows);
        Regs left;
        for (int row = 0; row < shape_.rows; ++row) left.push_back(builder_.advance(first, row));
        const RegisterTile::State state =
            tile_.start(packed, tile_.share_of(builder_.advance(packed, arguments_.gradient_stride),
                                               patches, tile, tiles));
        tile_.save(
            tile_.multiply(state, left, patches, builder_.index(shaping_.block())),
            builder_.advance(products_, tile * shape_.rows * row_stride + point * shape_.width()),
            row_stride);
      });
    });
  }

  void add_taps(Reg target, Reg length, Reg has_sums) {
    builder_.loop(zero_, length, 1, [&](Reg channel) {
      builder_.loop(zero_, builder_.index(shape_.width()), shape_.lanes, [&](Reg shift) {
        const Reg products =
            builder_.advance(products_, channel * shaping_.products_per_channel() + shift);
        const Reg taps = builder_.advance(target, channel * (9 * shape_.width()) + shift);
        winograd::transform_both_axes(
            {tiling_.points(0), tiling_.points(1)},
            [&](int y, int x) {
              const int64_t point = y * tiling_.points(1) + x;
              return builder_.reload(builder_.advance(products, point * shape_.width()),
                                     shape_.lanes);
            },
            [&](const Regs& line, int axis) {
              return winograd::from_points(line, Line::Taps, tiling_.taps[axis]);
            },
            [&](int y, int x, Reg tap) {
              const Reg address = builder_.advance(taps, int64_t{3 * y + x} * shape_.width());
              builder_.store(address, tap + builder_.reload(address, shape_.lanes, has_sums));
            });
      });
    });
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Shaping& shaping_;
  const TileShape& shape_;
  const WinogradTiling& tiling_;
  RegisterTile tile_;
  Reg zero_;
  Images input_;
  Images gradient_;
  Reg result_;
  Reg products_;   // [channel, point, column]
  Reg inputs_;     // [point, patch, channel]
  Reg gradients_;  // [panel, point, patch, column]
};

}  // namespace

std::optional<Launch> plan_winograd_gradient(const Routine& routine, const Words& replay,
                                             const Machine& machine) {
  if (routine.op != Op::WinogradGradient) return std::nullopt;
  // Only training has this kernel, and so each of its launches has one size.
  const auto fixed = [&](const Shape& shape) {
    Words values;
    for (const Extent& extent : shape) values.push_back(extent.at(replay).fixed());
    return values;
  };
  const Words gradient = fixed(routine.operands[1].view.shape);
  const Words result = fixed(routine.shape);
  const int64_t parts = result[0];
  const int64_t panels = result[1];
  const int64_t channels = result[2];
  const int64_t width = result.back();
  const int64_t side = routine.immediate;
  const Words grid = {gradient[0], ceil_div(gradient[1], side), ceil_div(gradient[2], side)};

  Shaping shaping{
      tile_for(kFewestBlockChannels, static_cast<int>(width), DType::F32, machine.target),
      {static_cast<int>(side)}};
  TileShape& tile = shaping.tile;
  shaping.has_ragged_channels = channels % tile.lanes != 0;
  tile.prefetches = prefetches_per_turn(tile, DType::F32, shaping.block() / tile.rows);

  const int64_t part_patches = ceil_div(grid[0] * grid[1] * grid[2], parts);
  const int64_t stages = ceil_div(part_patches, kLongestWinogradStage);
  const int64_t stage_patches = ceil_div(part_patches, stages);
  const int64_t sharers = machine.threads / std::gcd<int64_t>(machine.threads, parts);
  const int64_t groups =
      std::min(round_up(ceil_div(panels * width, kWidestGroup), sharers), panels);
  // Each slice transforms the gradient anew, so they only serve threads that would have nothing.
  const int64_t slices = std::clamp<int64_t>(machine.threads / (parts * groups), 1,
                                             ceil_div<int64_t>(channels, shaping.block()));
  const Extent input_stride = spread_stride(stage_patches * shaping.block(), DType::F32);
  const Extent gradient_stride = spread_stride(stage_patches * width, DType::F32);
  const Extent inputs_at =
      spread_stride(shaping.block() * shaping.products_per_channel(), DType::F32);
  const Extent gradients_at = inputs_at + shaping.points() * input_stride;

  const Arguments<Extent> arguments{.input = arguments_of(routine.operands[0], replay),
                                    .gradient = arguments_of(routine.operands[1], replay),
                                    .result = routine.result,
                                    .grid = {grid.begin(), grid.end()},
                                    .parts = parts,
                                    .groups = groups,
                                    .panels = panels,
                                    .slices = slices,
                                    .stages = stages,
                                    .input_stride = input_stride,
                                    .gradient_stride = gradient_stride,
                                    .inputs_at = inputs_at,
                                    .gradients_at = gradients_at};
  Launch launch = make_launch<Generator>(routine, arguments, shaping);
  launch.tasks = parts * groups * slices;
  launch.workspace_bytes =
      size_of(DType::F32) *
      (gradients_at + ceil_div(panels, groups) * shaping.points() * gradient_stride);
  launch.operations = 18 * static_cast<double>(gradient[0] * gradient[1] * gradient[2]) *
                      static_cast<double>(gradient[3] * channels);
  launch.operation_cost = shaping.tiling.share_of_products();
  launch.cycles = launch.operations / static_cast<double>(4 * tile.lanes * side);
  return launch;
}

}  // namespace wick::kernels
