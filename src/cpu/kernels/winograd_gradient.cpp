// The generator for the weight's gradient of a 3x3 convolution, by Winograd's method run backwards.
// Both the input and the result's gradient are transformed, and their products are summed over the
// patches before they are transformed to taps.
//
// A task has one part of the patches and a group of the gradient's panels. It goes through the
// patches in stages, and within each through the input's channels in blocks that stay in cache.

#include <numeric>

#include "cpu/kernels/patches.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"
#include "cpu/model/winograd.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;
using winograd::Line;

// A wider block uses each of the gradient's panels for longer.
constexpr int kFewestBlockChannels = 24;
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

class Generator {
 public:
  explicit Generator(const Shaping& shaping)
      : builder_("winograd_gradient"),
        shaping_(shaping),
        shape_(shaping.tile),
        tiling_(shaping.tiling),
        tile_(builder_, shape_, DType::F32),
        zero_(builder_.index(0)),
        input_(next_images()),
        gradient_(next_images()),
        result_(builder_.buffer(next(), DType::F32)),
        grid_{next(), next(), next()},
        input_stride_(next()),
        gradient_stride_(next()),
        products_(builder_.workspace(DType::F32)),
        inputs_(builder_.advance(products_, next())),
        gradients_(builder_.advance(products_, next())) {}

  loops::Kernel generate() && {
    const Reg parts = next();
    const Reg groups = next();
    const Reg panels = next();
    const Reg stages = next();
    const Reg patches = grid_[0] * grid_[1] * grid_[2];
    for_each_index(
        builder_, builder_.begin(), builder_.end(), {parts, groups}, [&](Reg, const Regs& task) {
          const Reg first_panel = task[1] * panels / groups;
          const Reg end_panel = (task[1] + 1) * panels / groups;
          builder_.loop(zero_, stages, 1, [&](Reg stage) {
            const Reg number = task[0] * stages + stage;
            const Reg first = number * patches / (parts * stages);
            const Reg end = (number + 1) * patches / (parts * stages);
            const auto gradients_of = [&](Reg panel) {
              return builder_.advance(gradients_,
                                      (panel - first_panel) * gradient_stride_ * shaping_.points());
            };
            for_each_patch(builder_, first, end, grid_, tiling_,
                           [&](Reg patch, const Regs& corner) {
                             builder_.loop(first_panel, end_panel, 1, [&](Reg panel) {
                               transform_gradient(
                                   corner, panel,
                                   builder_.advance(gradients_of(panel), patch * shape_.width()));
                             });
                           });
            builder_.loop(zero_, channels(), shaping_.block(), [&](Reg channel) {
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
    return std::move(builder_).finish();
  }

 private:
  Reg next() { return builder_.argument(arguments_++); }
  Images next_images() {
    const Reg buffer = builder_.buffer(next(), DType::F32);
    return {builder_.advance(buffer, next()),
            {next(), next(), next(), next()},
            {next(), next(), next()}};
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
            store_point(builder_.advance(target, shift), gradient_stride_, tiling_.points(1), y, x,
                        point);
          });
    });
  }

  void transform_inputs(Reg first, Reg end, Reg channel, Reg length) {
    for_each_patch(builder_, first, end, grid_, tiling_, [&](Reg patch, const Regs& corner) {
      const Reg target = builder_.advance(inputs_, patch * shaping_.block());
      builder_.loop(zero_, length, shape_.lanes, [&](Reg shift) {
        transform_patch(input_, corner, channel + shift, tiling_, shape_.lanes,
                        shaping_.has_ragged_channels, builder_.advance(target, shift),
                        input_stride_);
      });
    });
  }

  // The rows that fill the last tile hold leftovers, and their products are not used.
  void multiply(Reg gradients, Reg length, Reg patches) {
    const Reg tiles = (length + (shape_.rows - 1)) / shape_.rows;
    const Reg row_stride = builder_.index(shaping_.products_per_channel());
    builder_.loop(zero_, builder_.index(shaping_.points()), 1, [&](Reg point) {
      const Reg packed = builder_.advance(gradients, point * gradient_stride_);
      builder_.loop(zero_, tiles, 1, [&](Reg tile) {
        const Reg first = builder_.advance(inputs_, point * input_stride_ + tile * shape_.rows);
        Regs left;
        for (int row = 0; row < shape_.rows; ++row) left.push_back(builder_.advance(first, row));
        const RegisterTile::State state = tile_.start(
            packed,
            tile_.share_of(builder_.advance(packed, gradient_stride_), patches, tile, tiles));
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

  loops::Builder builder_;
  const Shaping& shaping_;
  const TileShape& shape_;
  const WinogradTiling& tiling_;
  RegisterTile tile_;
  int arguments_ = 0;
  Reg zero_;
  Images input_;
  Images gradient_;
  Reg result_;
  Regs grid_;  // Of the patches.
  // From one point to the next.
  Reg input_stride_;
  Reg gradient_stride_;
  Reg products_;   // [channel, point, column]
  Reg inputs_;     // [point, patch, channel]
  Reg gradients_;  // [panel, point, patch, column]
};

}  // namespace

Launch plan_winograd_gradient(const Routine& routine, const Words& replay, const Machine& machine) {
  Launch launch;
  for (const Access& operand : routine.operands) {
    const View& view = operand.view;
    launch.arguments.insert(launch.arguments.end(), {operand.buffer, view.offset.in(replay)});
    launch.arguments =
        joined(launch.arguments, values_in(joined(view.shape, part(view.strides, 0, 3)), replay));
  }
  const Words gradient = values_in(routine.operands[1].view.shape, replay);
  const Words result = values_in(routine.shape, replay);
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
  const int64_t input_stride = spread_stride(stage_patches * shaping.block(), DType::F32);
  const int64_t gradient_stride = spread_stride(stage_patches * width, DType::F32);
  const int64_t inputs_at =
      spread_stride(shaping.block() * shaping.products_per_channel(), DType::F32);
  const int64_t gradients_at = inputs_at + shaping.points() * input_stride;

  launch.arguments.insert(launch.arguments.end(),
                          {routine.result, grid[0], grid[1], grid[2], input_stride, gradient_stride,
                           inputs_at, gradients_at, parts, groups, panels, stages});
  launch.tasks = parts * groups;
  launch.workspace_bytes =
      size_of(DType::F32) *
      (gradients_at + ceil_div(panels, groups) * shaping.points() * gradient_stride);
  launch.operations = 18 * static_cast<double>(gradient[0] * gradient[1] * gradient[2]) *
                      static_cast<double>(gradient[3] * channels);
  launch.cycles = launch.operations / static_cast<double>(4 * tile.lanes * side);
  launch.key = joined(tile.key(), {side, shaping.has_ragged_channels});
  launch.generate = [shaping] { return Generator(shaping).generate(); };
  return launch;
}

}  // namespace wick::kernels
