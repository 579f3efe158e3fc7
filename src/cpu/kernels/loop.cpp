// The generator for a loop. A task takes some rows through all the steps, so threads never meet,
// and the weight stays in each one's cache. A step is a product on the contraction's register tile,
// and then the body.

#include "ir/loop.h"

#include "cpu/kernels/generators.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;

// Bounds the workspace. So many rows use each panel long enough, wherever it comes from.
constexpr int64_t kMostTaskRows = 64;

struct Shaping {
  TileShape tile;
  DType dtype;
  int fed, products, parts;
  bool runs_backwards;
  bool is_masked;
};

template <typename Number>
struct Arguments {
  std::vector<ViewArguments<Number>> operands;
  Number result;  // A buffer.
  Number tasks;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Form& body,
            const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        body_(body),
        shaping_(shaping),
        shape_(shaping.tile),
        tile_(builder, shape_, shaping.dtype),
        no_operands_(builder, body, {}),
        zero_(builder.index(0)),
        steps_(arguments.operands[LoopParts::kFirstInput].shape[0]),
        rows_(arguments.operands[LoopParts::kFirstState].shape[0]),
        width_(arguments.operands[LoopParts::kFirstState].shape[2]),
        panels_(arguments.operands[LoopParts::kWeight].shape[0]),
        products_stride_(panels_ * shape_.width() + shape_.lanes) {}

  void generate() {
    builder_.loop(builder_.begin(), builder_.end(), 1, [&](Reg task) {
      const Reg first = task * rows_ / arguments_.tasks;
      const Reg end = (task + 1) * rows_ / arguments_.tasks;
      const bool backwards = shaping_.runs_backwards;
      for_each_vector(first, end, [&](Reg row, Reg column, Reg mask) {
        for (int64_t i = 0; i < shaping_.parts; ++i) {
          const Reg given = element(LoopParts::kFirstState, row, builder_.index(i), column, mask);
          builder_.store(state(backwards ? steps_ : zero_, row, i, column), given, mask);
        }
      });
      builder_.loop(zero_, steps_, 1, [&](Reg number) {
        const Reg step = backwards ? steps_ - 1 - number : number;
        const Reg before = backwards ? step + 1 : step;
        multiply(before, first, end);
        for_each_vector(first, end, [&](Reg row, Reg column, Reg mask) {
          const Regs results = evaluate(arguments_at(step, before, row, row - first, column, mask));
          for (int i = 0; i < count(results); ++i)
            builder_.store(state(backwards ? step : step + 1, row, i, column), results[i], mask);
        });
      });
    });
  }

 private:
  void for_each_vector(Reg first, Reg end, const std::function<void(Reg, Reg, Reg)>& body) {
    builder_.loop(first, end, 1, [&](Reg row) {
      builder_.loop(zero_, width_, shape_.lanes, [&](Reg column) {
        body(row, column, shaping_.is_masked ? tail_mask(width_ - column, shape_.lanes) : Reg());
      });
    });
  }

  Reg element(int operand, Reg outer, Reg inner, Reg column, Reg mask) {
    const ViewArguments<Reg>& view = arguments_.operands[operand];
    const Reg row = builder_.advance(start_of(view, shaping_.dtype),
                                     outer * view.strides[0] + inner * view.strides[1]);
    return builder_.load(builder_.advance(row, column), shape_.lanes, mask);
  }

  Reg state(Reg time, Reg row, int64_t part, Reg column) {
    const Reg start = builder_.advance(builder_.buffer(arguments_.result, shaping_.dtype),
                                       ((time * rows_ + row) * shaping_.parts + part) * width_);
    return builder_.advance(start, column);
  }

  Reg products_of(Reg row) {
    return builder_.advance(builder_.workspace(shaping_.dtype), row * products_stride_);
  }

  // Every second step takes the panels from the back, where the step before left them in cache.
  void multiply(Reg time, Reg first, Reg end) {
    const Reg depth = width_ * shaping_.fed;
    const Reg tiles = (end - first + (shape_.rows - 1)) / shape_.rows;
    const Reg is_reversed = equal(time & 1, 1);
    const auto weights = [&](Reg panel) {
      return builder_.advance(start_of(arguments_.operands[LoopParts::kWeight], shaping_.dtype),
                              panel * shape_.elements_in(depth));
    };
    builder_.loop(zero_, panels_, 1, [&](Reg number) {
      const Reg panel = where(is_reversed, panels_ - 1 - number, number);
      const Reg next = where(is_reversed, panel - 1, panel + 1);
      builder_.loop(zero_, tiles, 1, [&](Reg tile) {
        Regs left;
        for (int row = 0; row < shape_.rows; ++row)
          left.push_back(state(time, minimum(first + tile * shape_.rows + row, end - 1), 0, zero_));
        const RegisterTile::State sums =
            tile_.start(weights(panel), tile_.share_of(weights(next), depth, tile, tiles));
        tile_.save(tile_.multiply(sums, left, depth, builder_.index(1)),
                   builder_.advance(products_of(tile * shape_.rows), panel * shape_.width()),
                   products_stride_);
      });
    });
  }

  Regs arguments_at(Reg step, Reg before, Reg row, Reg own_row, Reg column, Reg mask) {
    LoopArguments<Reg> arguments;
    for (int i = 0; i < shaping_.products; ++i) {
      const Reg start = builder_.advance(products_of(own_row), width_ * i);
      arguments.products.push_back(
          builder_.reload(builder_.advance(start, column), shape_.lanes, mask));
    }
    for (int i = 0; i < shaping_.parts; ++i)
      arguments.state.push_back(builder_.reload(state(before, row, i, column), shape_.lanes, mask));
    for (int i = LoopParts::kFirstInput; i < count(arguments_.operands); ++i)
      arguments.inputs.push_back(element(i, step, row, column, mask));
    return arguments.in_order();
  }

  Regs evaluate(const Regs& arguments) {
    Regs known;
    for (const Term& term : body_.terms)
      known.push_back(term.kind == Term::Kind::Load ? arguments[term.access] : Reg());
    Evaluator evaluator(builder_, body_, no_operands_, {}, known);
    Regs results;
    for (const int store : body_.stores())
      results.push_back(
          builder_.splat(evaluator.value(body_.terms[store].operands[0]), shape_.lanes));
    return results;
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Form& body_;
  const Shaping& shaping_;
  const TileShape& shape_;
  RegisterTile tile_;
  Operands no_operands_;
  Reg zero_;
  Reg steps_, rows_, width_, panels_;
  Reg products_stride_;
};

}  // namespace

std::optional<Launch> plan_loop(const Routine& loop, const Words& replay, const Machine& machine) {
  if (loop.op != Op::Loop) return std::nullopt;
  Arguments<Extent> arguments{.result = loop.result};
  for (const Access& operand : loop.operands)
    arguments.operands.push_back(arguments_of(operand, replay));
  const Shape shape = extents_at(loop.shape, replay);
  const Shape& weight = arguments.operands[LoopParts::kWeight].shape;
  const Extent rows = shape[1];
  const Extent width = shape[3];
  const int64_t element = size_of(loop.dtype);
  const int lanes = machine.target.vector_bytes / size_of(loop.dtype);

  const double vectors = estimate((shape[0] - 1) * rows * ceil_div<Extent>(width, lanes));
  const double cycles =
      vectors * (estimate(weight[1]) * loop.products / 2 + formula_cost(loop.body));
  const int threads = machine.threads_for(cycles);
  arguments.tasks = smaller(round_up<Extent>(ceil_div<Extent>(rows, kMostTaskRows), threads), rows);
  const int64_t task_rows = ceil_div(rows, arguments.tasks).hint();

  Shaping shaping{
      tile_for(task_rows, static_cast<int>(weight[2].fixed()), loop.dtype, machine.target),
      loop.dtype,
      loop.fed,
      loop.products,
      static_cast<int>(shape[2].fixed()),
      loop.immediate == kBackwards,
      !is_multiple(width, lanes)};
  TileShape& tile = shaping.tile;
  tile.unroll = is_multiple(weight[1], 4) ? 4 : 1;
  if (2 * numel(weight).hint() * element > machine.target.l2_bytes && task_rows > 1)
    tile.prefetches =
        prefetches_per_turn(tile, loop.dtype, ceil_div<int64_t>(task_rows, tile.rows));

  Launch launch = make_launch<Generator>(loop, arguments, Form{0, loop.body}, shaping);
  launch.tasks = arguments.tasks;
  launch.cycles = cycles;
  launch.workspace_bytes = round_up<Extent>(ceil_div(rows, arguments.tasks), tile.rows) *
                           (weight[0] * weight[2] + lanes) * element;
  launch.operations = 2 * estimate((shape[0] - 1) * rows * weight[1] * width) * loop.products;
  launch.operation_cost = static_cast<double>(element) / 4;
  return launch;
}

}  // namespace wick::kernels
