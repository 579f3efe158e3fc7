// The generator for attention with few queries, as in decoding, whose time is that of reading the
// keys and values once.
//
// The lanes run along the features. The queries of all the heads that share a key head are its
// rows, and a task takes several of them through its keys and then through its values.

#include "cpu/kernels/attention.h"
#include "cpu/kernels/generators.h"
#include "cpu/model/tiles.h"
#include "loops/math/conversions.h"
#include "loops/math/exponential.h"
#include "loops/math/vector_math.h"

namespace wick::kernels {
namespace {

using namespace attention;
using loops::Reg;
using loops::Regs;

constexpr int kMask = kScale + 1;
constexpr int64_t kMostVectors = 4;
constexpr int64_t kMostRows = 4;
// Each stage of the sum over the keys begins at zero, or a large total would round terms away.
constexpr int64_t kStageKeys = 512;
constexpr int64_t kKeysAhead = 16;

struct Shaping {
  int lanes;
  int rows;
  int vectors;  // Of the features, in one sweep over the values.
  DType dtype;
  DType stored_dtype;  // Of keys and values.
  int64_t flags;
  bool has_mask;
  bool is_ragged;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Shaping& shaping)
      : builder_(builder),
        operands_(arguments.operands),
        shaping_(shaping),
        lanes_(shaping.lanes),
        zero_(builder.index(0)),
        shape_(operands_[kQuery].shape),
        features_(shape_[4]),
        keys_(operands_[kKey].shape[2]),
        result_(builder.buffer(arguments.result, shaping.dtype)) {}

  void generate() {
    const Reg rows = shape_[2] * shape_[3];
    const Regs grid = {shape_[0], shape_[1], (rows + (shaping_.rows - 1)) / shaping_.rows};
    for_each_index(builder_, builder_.begin(), builder_.end(), grid, [&](Reg, const Regs& index) {
      const Reg first = index[2] * shaping_.rows;
      Task task{part(index, 0, 2), first, minimum(rows - first, shaping_.rows)};
      task.keys = keys_seen_by(task);
      builder_.loop(zero_, task.keys, lanes_, [&](Reg key) {
        builder_.loop(zero_, task.rows, 1, [&](Reg row) { score(task, row, key); });
      });
      builder_.loop(zero_, task.rows, 1, [&](Reg row) { normalize(task, row); });
      builder_.loop(zero_, features_, int64_t{shaping_.vectors} * lanes_,
                    [&](Reg feature) { weigh_values(task, feature); });
    });
  }

 private:
  struct Task {
    Regs head;  // The batch and the key head.
    Reg first_row;
    Reg rows;
    Reg keys;
  };

  Reg vector_of(double value) {
    return builder_.splat(builder_.constant(Literal::real(shaping_.dtype, value)), lanes_);
  }

  /// [b, h, g, l]
  Regs index_of(const Task& task, Reg row) const {
    return joined(task.head,
                  {(task.first_row + row) / shape_[3], (task.first_row + row) % shape_[3]});
  }

  Reg scores_of(Reg row) {
    return builder_.advance(builder_.workspace(shaping_.dtype), row * (keys_ + lanes_));
  }

  Reg features_from(Reg feature) const {
    return shaping_.is_ragged ? tail_mask(features_ - feature, lanes_) : Reg();
  }

  /// Of a key or a value.
  Reg vector_at(Role role, const Task& task, Reg key, Reg feature) {
    const auto at = [&](Reg number) {
      return builder_.advance(
          address_in(operands_[role], shaping_.stored_dtype, joined(task.head, {number})), feature);
    };
    builder_.prefetch(builder_.advance(at(key), operands_[role].strides[2] * kKeysAhead), 1);
    return convert(builder_.reload(at(key), lanes_, features_from(feature)), shaping_.dtype);
  }

  Reg keys_seen_by(const Task& task) {
    const Reg keys = (shaping_.flags & kCausal) != 0 ? minimum(keys_, shape_[3]) : keys_;
    if (!shaping_.has_mask) return keys;
    return builder_.loop(zero_, task.rows, 1, {builder_.index(1)}, [&](Reg row, const Regs& end) {
      const Reg mask = address_in(operands_[kMask], shaping_.dtype, index_of(task, row));
      return Regs{end_of_visible(mask, keys, end[0], lanes_)};
    })[0];
  }

  /// Against a vector's worth of keys.
  void score(const Task& task, Reg row, Reg first) {
    const Regs index = index_of(task, row);
    const Reg query = address_in(operands_[kQuery], shaping_.dtype, index);
    const Regs products = builder_.loop(
        zero_, features_, lanes_, Regs(lanes_, vector_of(0)), [&](Reg feature, Regs sums) {
          const Reg factor =
              builder_.load(builder_.advance(query, feature), lanes_, features_from(feature));
          for (int i = 0; i < lanes_; ++i) {
            const Reg key = minimum(first + i, task.keys - 1);
            sums[i] = mul_add(vector_at(kKey, task, key, feature), factor, sums[i]);
          }
          return sums;
        });
    Reg scores =
        builder_.sum_of_each(products) * builder_.load(start_of(operands_[kScale], shaping_.dtype));
    Reg end = task.keys;
    if (shaping_.has_mask) {
      const Reg mask = address_in(operands_[kMask], shaping_.dtype, joined(index, {first}));
      scores = masked(scores, builder_.load(mask, lanes_, tail_mask(end - first, lanes_)),
                      shaping_.flags, operands_);
    }
    if ((shaping_.flags & kCausal) != 0) end = minimum(end, index[3] + 1);
    builder_.store(builder_.advance(scores_of(row), first),
                   where(tail_mask(end - first, lanes_), scores, -INFINITY));
  }

  /// Turns a row's scores into weights.
  void normalize(const Task& task, Reg row) {
    const auto sweep = [&](double initial, const std::function<Reg(Reg place, Reg carried)>& body) {
      return builder_.loop(zero_, task.keys, lanes_, {vector_of(initial)},
                           [&](Reg key, const Regs& carried) {
                             return Regs{body(builder_.advance(scores_of(row), key), carried[0])};
                           })[0];
    };
    // A NaN loses here, but reaches the sum.
    const Reg largest = finite(builder_.fold(Arith::Max, sweep(-INFINITY, [&](Reg place, Reg best) {
                                               const Reg scores = builder_.reload(place, lanes_);
                                               return where(scores > best, scores, best);
                                             })));
    const Reg sums = sweep(0, [&](Reg place, Reg before) {
      const Reg weights = loops::math::bounded_exp(builder_.reload(place, lanes_) - largest);
      builder_.store(place, weights);
      return before + weights;
    });
    const Reg sum = divisor(builder_.fold(Arith::Add, sums), shaping_.flags);
    builder_.loop(zero_, task.keys, lanes_, [&](Reg key) {
      const Reg place = builder_.advance(scores_of(row), key);
      builder_.store(place, builder_.reload(place, lanes_) * (1 / sum));
    });
    const Reg rows = shape_[2] * shape_[3];
    const Reg place = shape_[0] * shape_[1] * rows * features_ +
                      (task.head[0] * shape_[1] + task.head[1]) * rows + task.first_row + row;
    builder_.store(builder_.advance(result_, place),
                   largest + loops::elementary(Arith::Log, {sum}));
  }

  // Rows past the end repeat the last one.
  void weigh_values(const Task& task, Reg feature) {
    const int vectors = shaping_.vectors;
    const auto row_of = [&](int sum) { return minimum(task.rows - 1, sum / vectors); };
    const auto feature_of = [&](int sum) { return feature + sum % vectors * lanes_; };
    const Regs zeros(static_cast<size_t>(shaping_.rows) * vectors, vector_of(0));
    const auto add_key = [&](Reg key, Regs sums) {
      for (int v = 0; v < vectors; ++v) {
        const Reg values = vector_at(kValue, task, key, feature_of(v));
        for (int i = v; i < count(sums); i += vectors)
          sums[i] =
              mul_add(builder_.load(builder_.advance(scores_of(row_of(i)), key)), values, sums[i]);
      }
      return sums;
    };
    const Regs totals =
        builder_.loop(zero_, task.keys, kStageKeys, zeros, [&](Reg first, Regs all) {
          const Regs sums =
              builder_.loop(first, minimum(first + kStageKeys, task.keys), 1, zeros, add_key);
          for (int i = 0; i < count(all); ++i) all[i] = all[i] + sums[i];
          return all;
        });
    for (int i = 0; i < count(totals); ++i) {
      const Regs at = index_of(task, row_of(i));
      const Reg line = ((at[0] * shape_[3] + at[3]) * shape_[1] + at[1]) * shape_[2] + at[2];
      builder_.store(builder_.advance(result_, line * features_ + feature_of(i)), totals[i],
                     features_from(feature_of(i)));
    }
  }

  loops::Builder& builder_;
  const std::vector<ViewArguments<Reg>>& operands_;
  const Shaping& shaping_;
  int lanes_;
  Reg zero_;
  const Regs& shape_;  // The query's.
  Reg features_, keys_;
  Reg result_;
};

}  // namespace

std::optional<Launch> plan_few_queries(const Routine& attention, const Words& replay,
                                       const Machine& machine) {
  if (attention.op != Op::Attention) return std::nullopt;
  const Arguments<Extent> arguments = attention::arguments_of(attention, replay);
  const Shape& query = arguments.operands[kQuery].shape;
  if (query[3] >= kFewestFusedQueries) return std::nullopt;
  const Extent heads = query[0] * query[1];
  const Extent rows = query[2] * query[3];
  const Extent features = query[4];
  const Extent keys = arguments.operands[kKey].shape[2];

  const int lanes = machine.target.vector_bytes / size_of(attention.dtype);
  const int64_t all_vectors = ceil_div<int64_t>(features.hint(), lanes);
  const int64_t vectors = ceil_div(all_vectors, ceil_div(all_vectors, kMostVectors));
  // With more threads than key heads, some read the same keys.
  const int64_t most_rows =
      std::min({kMostRows, (machine.target.vector_registers - 4) / vectors,
                ceil_div(heads.hint() * rows.hint(), int64_t{machine.threads})});
  const int64_t blocks = ceil_div(rows.hint(), most_rows);
  const Shaping shaping{lanes,
                        static_cast<int>(ceil_div(rows.hint(), blocks)),
                        static_cast<int>(vectors),
                        attention.dtype,
                        attention.operand_dtypes[kKey],
                        attention.immediate,
                        count(attention.operands) > kMask,
                        !is_multiple(features, vectors * lanes)};
  Launch launch = make_launch<Generator>(attention, arguments, shaping);
  launch.tasks = heads * ceil_div<Extent>(rows, shaping.rows);
  launch.workspace_bytes = shaping.rows * (keys + lanes) * size_of(attention.dtype);
  launch.operations = 4.0 * estimate(heads * rows) * estimate(keys * features);
  launch.cycles =
      launch.operations / (2 * lanes) + 2.0 * estimate(launch.tasks) * estimate(keys * features) *
                                            size_of(shaping.stored_dtype) / kBytesPerCycle;
  return launch;
}

}  // namespace wick::kernels
