// The generator for attention and its gradient, whose scores never leave the cache.
//
// Scores are computed transposed, for a block of keys and a panel of queries, with the queries
// along the lanes. Keys and values are then left operands and are read in place, and the softmax
// needs no sum across lanes. It is kept up to date from block to block.

#include <bit>
#include <cmath>
#include <utility>

#include "cpu/kernels/attention.h"
#include "cpu/kernels/generators.h"
#include "cpu/kernels/register_tile.h"
#include "cpu/model/tiles.h"
#include "loops/math/exponential.h"
#include "loops/math/vector_math.h"

namespace wick::kernels {
namespace {

using namespace attention;
using loops::Reg;
using loops::Regs;

// A block's scores stay in the first cache. A longer block rescales its sums less often.
constexpr int64_t kBlockBytes = 16 << 10;
// Every tile's height divides it.
constexpr int64_t kKeyStep = 24;
// The exponentials of this many vectors are computed at once.
constexpr int kInterleaved = 4;
// Tiles and transposes write whole, and so past the end, by fewer rows than this.
constexpr int64_t kSpareRows = 16;
// With fewer, narrower panels gain more in balance than they lose in speed.
constexpr int64_t kPanelsPerThread = 2;

struct Shaping {
  TileShape by_query;    // The lanes run along the queries,
  TileShape by_feature;  // or, for the gradients of keys and values, along the features.
  DType dtype;
  bool is_gradient;
  int64_t flags;
  int mask;                // Its place among the operands, or -1.
  bool has_whole_vectors;  // Of features.
  int tile_features;       // The rows of a tile of the totals.

  bool is_causal() const { return (flags & kCausal) != 0; }
  int64_t block_keys() const {
    return round_up(kBlockBytes / by_query.width() / size_of(dtype), kKeyStep);
  }
};

/// Rows that lie `stride` apart.
struct Matrix {
  Reg start;
  Reg stride;

  Reg row(Reg number) const { return start.builder->advance(start, number * stride); }
  Reg at(Reg number, Reg column) const { return start.builder->advance(row(number), column); }
  Matrix from(Reg number) const { return {row(number), stride}; }
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Shaping& shaping)
      : builder_(builder),
        operands_(arguments.operands),
        shaping_(shaping),
        lanes_(shaping.by_query.lanes),
        width_(shaping.by_query.width()),
        zero_(builder_.index(0)),
        batch_(operands_[kQuery].shape[0]),
        heads_(operands_[kQuery].shape[1]),
        group_(operands_[kQuery].shape[2]),
        queries_(operands_[kQuery].shape[3]),
        features_(operands_[kQuery].shape[4]),
        keys_(operands_[kKey].shape[2]),
        result_(builder_.buffer(arguments.result, shaping.dtype)),
        free_(builder_.workspace(shaping.dtype)),
        scale_(builder_.load(start_of(operands_[kScale], shaping.dtype))) {
    query_ = take(features_);
    total_ = take(features_);
    scores_ = take(builder_.index(shaping_.block_keys()));
    mask_ = take(builder_.index(shaping_.block_keys()));
  }

  void generate() { shaping_.is_gradient ? backward() : forward(); }

 private:
  /// A panel of queries. `head` is its batch, key head and place in the group.
  struct Panel {
    Regs head;
    Reg first;
    Reg count;
  };

  Reg number(double value) { return builder_.constant(Literal::real(shaping_.dtype, value)); }

  Reg features_from(Reg feature) const {
    return shaping_.has_whole_vectors ? Reg() : tail_mask(features_ - feature, lanes_);
  }

  Matrix take(Reg rows, int width = 0) {
    const Reg stride = builder_.index(width != 0 ? width : width_);
    return {std::exchange(free_, builder_.advance(free_, (rows + kSpareRows) * stride)), stride};
  }

  /// The last two axes of an operand, or for one value a query, the last one.
  Matrix matrix(int which, const Regs& head) {
    return {address_in(operands_[which], shaping_.dtype, head),
            operands_[which].strides[head.size()]};
  }

  Matrix key_rows(int which, const Panel& panel, Reg first) {
    return matrix(which, part(panel.head, 0, 2)).from(first);
  }

  void for_vectors(const std::function<void(Reg shift)>& body) {
    builder_.loop(zero_, builder_.index(width_), lanes_, body);
  }

  void transpose_in(Matrix source, Reg rows, Reg columns, Matrix target) {
    for_vectors([&](Reg shift) {
      builder_.loop(zero_, columns, lanes_, [&](Reg column) {
        const Regs square = load_transposed(builder_.advance(source.start, column), source.stride,
                                            shift, rows, columns - column, lanes_);
        for (int64_t i = 0; i < lanes_; ++i)
          builder_.store(builder_.advance(target.at(column, shift), i * width_), square[i]);
      });
    });
  }

  /// Writes the panel's totals, each query's times its factor, to the result's first part.
  void write_totals(const Panel& panel, const std::function<Reg(Reg shift)>& factor_of) {
    const Reg stride = heads_ * group_ * features_;
    const Reg head = (panel.head[1] * group_ + panel.head[2]) * features_;
    const Matrix target{
        builder_.advance(result_, (panel.head[0] * queries_ + panel.first) * stride + head),
        stride};
    builder_.loop(zero_, panel.count, lanes_, [&](Reg shift) {
      const Reg factor = factor_of(shift);
      builder_.loop(zero_, features_, lanes_, [&](Reg feature) {
        Regs square;
        for (int64_t i = 0; i < lanes_; ++i) {
          square.push_back(
              builder_.reload(builder_.advance(total_.at(feature, shift), i * width_), lanes_) *
              factor);
        }
        square = builder_.transpose(square);
        // Lanes past the last query hold that query again, but are written first.
        for (int i = lanes_ - 1; i >= 0; --i) {
          builder_.store(target.at(minimum(shift + i, panel.count - 1), feature), square[i],
                         features_from(feature));
        }
      });
    });
  }

  /// `target` [rows, width] becomes, or if `adds` gains, `left` [rows, depth] times `right`.
  void multiply(const TileShape& shape, Matrix left, Reg step, Reg rows, Reg depth, Reg right,
                Matrix target, Reg adds = {}) {
    RegisterTile tile(builder_, shape, shaping_.dtype);
    builder_.loop(zero_, rows, shape.rows, [&](Reg first) {
      Regs lines;
      for (int row = 0; row < shape.rows; ++row)
        lines.push_back(left.row(minimum(first + row, rows - 1)));
      tile.save(tile.multiply(tile.start(right), lines, depth, step), target.row(first),
                target.stride, adds);
    });
  }

  /// Each key's, or value's, product with each column of `right`.
  void by_key(Matrix left, Reg keys, Matrix right, Matrix target) {
    TileShape shape = shaping_.by_query;
    if (shaping_.has_whole_vectors) shape.unroll = std::min(lanes_, 4);
    multiply(shape, left, builder_.index(1), keys, features_, right.start, target);
  }

  /// Adds the keys, or values, to the totals, as weighted by the scores.
  void accumulate(Matrix left, Reg first, Reg keys) {
    TileShape shape = shaping_.by_query;
    shape.rows = shaping_.tile_features;
    multiply(shape, {left.start, builder_.index(1)}, left.stride, features_, keys, scores_.start,
             total_, first > 0);
  }

  Reg keys_seen_by(const Panel& panel) {
    const Reg keys = shaping_.is_causal() ? minimum(keys_, panel.first + panel.count) : keys_;
    if (shaping_.mask < 0) return keys;
    const Matrix mask = matrix(shaping_.mask, panel.head);
    const Reg last = panel.first + panel.count - 1;
    return builder_.loop(zero_, where(equal(mask.stride, 0), 1, panel.count), 1,
                         {builder_.index(1)}, [&](Reg back, const Regs& end) {
                           return Regs{end_of_visible(mask.row(last - back), keys, end[0], lanes_)};
                         })[0];
  }

  /// Calls `body` for each block of keys that the panel can see, with their raw scores ready.
  void for_blocks(const Panel& panel, const std::function<void(Reg first, Reg keys)>& body) {
    transpose_in(matrix(kQuery, panel.head).from(panel.first), panel.count, features_, query_);
    const Reg end = keys_seen_by(panel);
    builder_.loop(zero_, end, shaping_.block_keys(), [&](Reg first) {
      const Reg keys = minimum(end - first, shaping_.block_keys());
      by_key(key_rows(kKey, panel, first), keys, query_, scores_);
      if (shaping_.mask >= 0) {
        const Matrix mask = matrix(shaping_.mask, panel.head);
        transpose_in({mask.at(panel.first, first), mask.stride}, panel.count, keys, mask_);
      }
      body(first, keys);
    });
  }

  /// For all the panel's queries.
  Reg score(const Panel& panel, Reg first, Reg key) {
    Reg value = builder_.reload(scores_.row(key), width_) * scale_;
    if (shaping_.mask >= 0)
      value = masked(value, builder_.reload(mask_.row(key), width_), shaping_.flags, operands_);
    if (!shaping_.is_causal()) return value;
    const Reg hidden = builder_.cast(first + key - panel.first, DType::I32);
    return where(builder_.lane_index(DType::I32, width_) < hidden, -INFINITY, value);
  }

  /// Turns the scores into exp(score - `offset`), and gives each query's sum of those.
  Reg exponentiate(Reg keys, Reg offset, Matrix spare) {
    const int rows = std::max(kInterleaved / shaping_.by_query.vectors, 1);
    const int lanes = rows * width_;
    for (int row = 0; row < rows; ++row) {
      builder_.store(spare.row(builder_.index(row)), offset);
      builder_.store(scores_.row(keys + row), builder_.splat(number(-INFINITY), width_));
    }
    const Reg offsets = builder_.reload(spare.start, lanes);
    const Regs sums = builder_.loop(
        zero_, keys, rows, {builder_.splat(number(0), lanes)}, [&](Reg key, const Regs& before) {
          const Reg weights =
              loops::math::bounded_exp(builder_.reload(scores_.row(key), lanes) - offsets);
          builder_.store(scores_.row(key), weights);
          return Regs{before[0] + weights};
        });
    return builder_.fold(Arith::Add, sums[0], width_);
  }

  Panel panel_at(const Regs& head, Reg first) {
    return {head, first, minimum(queries_ - first, width_)};
  }

  void forward() {
    const Matrix running = take(zero_);
    const auto largest_at = [&](Reg shift) { return running.at(zero_, shift); };
    const auto sum_at = [&](Reg shift) { return running.at(builder_.index(1), shift); };
    const Regs grid = {batch_, heads_, group_, (queries_ + (width_ - 1)) / width_};
    for_each_index(builder_, builder_.begin(), builder_.end(), grid, [&](Reg, const Regs& task) {
      const Panel panel = panel_at(part(task, 0, 3), task[3] * width_);
      builder_.store(largest_at(zero_), builder_.splat(number(-INFINITY), width_));
      builder_.store(sum_at(zero_), builder_.splat(number(0), width_));
      for_blocks(panel, [&](Reg first, Reg keys) {
        const Reg before = builder_.reload(largest_at(zero_), width_);
        // A NaN loses here, but reaches the sum.
        const Reg largest = builder_.loop(zero_, keys, 1, {before}, [&](Reg key, const Regs& best) {
          const Reg value = score(panel, first, key);
          builder_.store(scores_.row(key), value);
          return Regs{where(value > best[0], value, best[0])};
        })[0];
        const Reg sum = exponentiate(keys, finite(largest), running.from(builder_.index(2)));
        const Reg decay = loops::math::bounded_exp(before - finite(largest));
        builder_.store(largest_at(zero_), largest);
        builder_.store(sum_at(zero_), mul_add(builder_.reload(sum_at(zero_), width_), decay, sum));
        builder_.loop(zero_, where(first > 0, features_, 0), 1, [&](Reg feature) {
          builder_.store(total_.row(feature), builder_.reload(total_.row(feature), width_) * decay);
        });
        accumulate(key_rows(kValue, panel, first), first, keys);
      });
      const Reg row = ((task[0] * heads_ + task[1]) * group_ + task[2]) * queries_ + panel.first;
      write_totals(panel, [&](Reg shift) {
        const Reg sum = divisor(builder_.reload(sum_at(shift), lanes_), shaping_.flags);
        builder_.store(builder_.advance(result_, query_elements() + row + shift),
                       finite(builder_.reload(largest_at(shift), lanes_)) +
                           loops::elementary(Arith::Log, {sum}),
                       tail_mask(panel.count - shift, lanes_));
        return 1 / sum;
      });
    });
  }

  // A task has all the queries of one key head, so that it alone adds to that head's gradients.
  void backward() {
    const int width = shaping_.by_feature.width();
    const Reg panels = (features_ + (width - 1)) / width;
    const Matrix upstream = take(features_);
    const Matrix weights = take(builder_.index(shaping_.block_keys()));
    const Matrix plain = take(builder_.index(width_), width);
    // [keys or values, panel of features, key, feature]
    const Reg height = keys_ + kSpareRows;
    const Matrix sums = take(2 * panels * height, width);
    for_each_index(
        builder_, builder_.begin(), builder_.end(), {batch_, heads_}, [&](Reg, const Regs& task) {
          builder_.loop(zero_, 2 * panels * height * width, lanes_, [&](Reg i) {
            builder_.store(builder_.advance(sums.start, i), builder_.splat(number(0), lanes_));
          });
          builder_.loop(zero_, group_, 1, [&](Reg member) {
            builder_.loop(zero_, queries_, width_, [&](Reg first_query) {
              const Panel panel = panel_at(joined(task, {member}), first_query);
              const auto rows_of = [&](int which) {
                return matrix(which, panel.head).from(first_query);
              };
              transpose_in(rows_of(kUpstream), panel.count, features_, upstream);
              for_blocks(panel, [&](Reg first, Reg keys) {
                by_key(key_rows(kValue, panel, first), keys, upstream, weights);
                differentiate_softmax(panel, first, keys, weights);
                accumulate(key_rows(kKey, panel, first), first, keys);
                const Reg queries = panel.count;
                const auto add_to = [&](int half, Matrix left, Matrix right) {
                  builder_.loop(zero_, panels, 1, [&](Reg p) {
                    copy_columns(right, queries, p * width, plain);
                    add_rows(left, keys, queries, plain,
                             sums.from((half * panels + p) * height + first));
                  });
                };
                add_to(0, scores_, rows_of(kQuery));
                add_to(1, weights, rows_of(kUpstream));
              });
              write_totals(panel, [&](Reg) { return number(1); });
            });
          });
          write_sums(task, sums, panels, height);
        });
  }

  /// Turns `weights` from their gradient into themselves, and the scores into their gradient.
  void differentiate_softmax(const Panel& panel, Reg first, Reg keys, Matrix weights) {
    const auto per_query = [&](int which) {
      return builder_.reload(builder_.advance(matrix(which, panel.head).start, panel.first), width_,
                             tail_mask(panel.count, width_));
    };
    const Reg logsumexp = per_query(kLogSumExp);
    const Reg offset = per_query(kOffset);
    builder_.loop(zero_, keys, 1, [&](Reg key) {
      const Reg weight = loops::math::bounded_exp(score(panel, first, key) - logsumexp);
      builder_.store(scores_.row(key),
                     weight * (builder_.reload(weights.row(key), width_) - offset) * scale_);
      builder_.store(weights.row(key), weight);
    });
  }

  void copy_columns(Matrix source, Reg rows, Reg first, Matrix target) {
    builder_.loop(zero_, rows, 1, [&](Reg row) {
      for (int64_t shift = 0; shift < shaping_.by_feature.width(); shift += lanes_) {
        const Reg column = first + shift;
        builder_.store(
            builder_.advance(target.row(row), shift),
            builder_.reload(source.at(row, column), lanes_, tail_mask(features_ - column, lanes_)));
      }
    });
  }

  // The rows that fill the last tile belong to later keys, so they must add nothing.
  void add_rows(Matrix left, Reg keys, Reg queries, Matrix right, Matrix target) {
    const int rows = shaping_.by_feature.rows;
    builder_.loop(keys * width_, (keys + rows) * width_, lanes_, [&](Reg i) {
      builder_.store(builder_.advance(left.start, i), builder_.splat(number(0), lanes_));
    });
    multiply(shaping_.by_feature, left, builder_.index(1), (keys + (rows - 1)) / rows * rows,
             queries, right.start, target, builder_.constant({DType::Bool, 1}));
  }

  void write_sums(const Regs& head, Matrix sums, Reg panels, Reg height) {
    const int width = shaping_.by_feature.width();
    const Reg stride = heads_ * features_;
    for_each_index(
        builder_, zero_, 2 * keys_ * panels, {builder_.index(2), keys_, panels},
        [&](Reg, const Regs& at) {
          const Reg row =
              ((at[0] * batch_ + head[0]) * keys_ + at[1]) * stride + head[1] * features_;
          const Reg source = sums.row((at[0] * panels + at[2]) * height + at[1]);
          const Reg first = at[2] * width;
          builder_.loop(first, minimum(first + width, features_), lanes_, [&](Reg column) {
            builder_.store(builder_.advance(result_, query_elements() + row + column),
                           builder_.reload(builder_.advance(source, column - first), lanes_),
                           features_from(column));
          });
        });
  }

  Reg query_elements() const { return batch_ * queries_ * heads_ * group_ * features_; }

  loops::Builder& builder_;
  const std::vector<ViewArguments<Reg>>& operands_;
  const Shaping& shaping_;
  int lanes_, width_;
  Reg zero_;
  Reg batch_, heads_, group_, queries_, features_, keys_;
  Reg result_;
  Reg free_;  // The rest of the workspace.
  Reg scale_;
  // With the queries along their rows.
  Matrix query_, total_, scores_, mask_;
};

}  // namespace

std::optional<Launch> plan_many_queries(const Routine& attention, const Words& replay,
                                        const Machine& machine) {
  const bool is_gradient = attention.op == Op::AttentionGradient;
  if (!is_gradient && attention.op != Op::Attention) return std::nullopt;
  const Arguments<Extent> arguments = attention::arguments_of(attention, replay);
  const Shape& query = arguments.operands[kQuery].shape;
  const Extent heads = query[0] * query[1];
  const Extent group = query[2];
  const Extent queries = query[3];
  const Extent features = query[4];
  const Extent keys = arguments.operands[kKey].shape[2];

  const int lanes = machine.target.vector_bytes / size_of(attention.dtype);
  const auto tile_of = [&](int width) {
    return tile_for(kKeyStep, width, attention.dtype, machine.target);
  };
  // The softmax takes a whole panel as one vector, whose length must be a power of two.
  int query_width = panel_width(queries.hint(), attention.dtype, machine.target);
  query_width = static_cast<int>(std::bit_floor(static_cast<unsigned>(query_width)));
  while (!is_gradient && machine.threads >= kManyCores && query_width > lanes &&
         (heads * group).hint() * ceil_div<int64_t>(queries.hint(), query_width) <
             kPanelsPerThread * machine.threads)
    query_width /= 2;
  const int mask = 1 + (is_gradient ? kOffset : kScale);
  const Shaping shaping{tile_of(query_width),
                        is_gradient
                            ? tile_of(panel_width(features.hint(), attention.dtype, machine.target))
                            : TileShape{},
                        attention.dtype,
                        is_gradient,
                        attention.immediate,
                        count(attention.operands) > mask ? mask : -1,
                        is_multiple(features, lanes),
                        even_tile_rows(features.hint(), query_width / lanes, machine.target)};
  const int64_t width = shaping.by_query.width();
  const int64_t feature_width = shaping.by_feature.width();
  Extent workspace = 3 * (features + shaping.block_keys() + 2 * kSpareRows) * width;
  if (is_gradient) {
    workspace += (width + 2 * kSpareRows +
                  2 * ceil_div<Extent>(features, feature_width) * (keys + kSpareRows)) *
                 feature_width;
  }

  Launch launch = make_launch<Generator>(attention, arguments, shaping);
  launch.tasks = is_gradient ? heads : heads * group * ceil_div<Extent>(queries, width);
  launch.workspace_bytes = workspace * size_of(attention.dtype);
  launch.operations =
      (is_gradient ? 10.0 : 4.0) * estimate(heads * group * queries) * estimate(keys * features);
  launch.operation_cost = size_of(attention.dtype) / (shaping.is_causal() ? 8.0 : 4.0);
  launch.cycles = launch.operations / (4 * lanes);
  return launch;
}

}  // namespace wick::kernels
