#include "aten/sampling.h"

#include <cmath>

#include "lower/aten/resampling.h"

namespace wick {
namespace {

// The values of `interpolation_mode`, `padding_mode` and an embedding bag's `mode`.
enum Interpolation : uint8_t { kBilinear, kNearest, kBicubic };
enum Padding : uint8_t { kZeros, kBorder, kReflection };
enum Bagging : uint8_t { kSum, kMean, kMax };

/// One axis of the maps that a grid samples.
struct GridAxis {
  Value extent;
  int64_t padding;
  bool aligns_corners;

  Value span() const { return aligns_corners ? extent - 1 : extent; }
  double edge() const { return aligns_corners ? 0 : -0.5; }
  Value holds(Value place) const { return (place >= 0) & (place < extent); }

  /// Brings a place back onto the map, as the padding says. A NaN goes to 0.
  Value padded(Value place) const {
    if (padding == kZeros) return place;
    if (padding == kReflection) {
      const Value period = 2 * span();
      const Value distance = abs(place - edge());
      const Value phase = distance - formula(Arith::Trunc, distance / period) * period;
      place = minimum(phase, period - phase) + edge();
    }
    return minimum(where(place > 0, place, 0), extent - 1);
  }

  /// The whole places around a coordinate in [-1, 1], each with its weight.
  std::vector<std::pair<Value, Value>> neighbours(Value normalized, int64_t interpolation) const {
    Value place = (normalized + 1) * (span() / 2) + edge();
    if (interpolation != kBicubic) place = padded(place);
    if (interpolation == kNearest) return {{formula(Arith::Round, place), number_like(place, 1)}};
    const Value below = formula(Arith::Floor, place);
    const Value fraction = place - below;
    if (interpolation == kBilinear) return {{below, 1 - fraction}, {below + 1, fraction}};
    std::vector<std::pair<Value, Value>> found;
    for (int tap = -1; tap <= 2; ++tap)
      found.emplace_back(padded(below + tap), cubic_weight(abs(fraction - tap)));
    return found;
  }
};

/// The bag of each index.
Value owners_of(Value indices, Value offsets) {
  offsets = cast(offsets, DType::I64);
  const Value starts = put_along(zeros(indices.graph(), indices.shape(), DType::I64), 0, offsets,
                                 number_like(offsets, 1), Arith::Add);
  return scan(Arith::Add, starts, 0) - 1;
}

/// [index, column]: the row of `table` that each of the `rows` names, or zeros.
Value rows_of(Value table, Value rows) {
  return take_along(table, 0, unsqueeze(cast(rows, DType::I64), 1), {rows.numel(), table.size(1)});
}

/// The rows of a table that a list of indices names, cut into bags.
class Bags {
 public:
  Bags(Value table, Value indices, Value offsets, bool has_last_offset, int64_t padding_idx)
      : table_(table), bags_(offsets.numel() - has_last_offset) {
    require(table.rank() == 2 && indices.rank() == 1 && offsets.rank() == 1 && bags_ > 0 &&
            indices.dtype() == offsets.dtype() && indices.numel() > 0 && table.numel() > 0);
    indices_ = checked_index(indices, table.size(0));
    offsets = cast(offsets, DType::I64);
    const Value length = extent_like(offsets, indices.numel());
    check(equal(slice(offsets, 0, 0, 1), 0) &
          (slice(offsets, 0, offsets.numel() - 1, 1) <= length));
    owners_ = owners_of(indices, offsets);
    counted_ = unsqueeze(where(equal(indices_, padding_idx), -1, owners_), 1);
  }

  Value owners() const { return owners_; }
  Value rows() const { return rows_of(table_, indices_); }

  /// [bag, column], from [index, column]. Padding is left out.
  Value fold(Arith combine, Value values) const {
    const Literal identity = identity_of(combine, values.dtype());
    return put_along(full(values.graph(), {bags_, values.size(1)}, identity), 0, counted_, values,
                     combine);
  }

  Value sizes() const {
    return fold(Arith::Add, broadcast(number_like(counted_, 1), counted_.shape()));
  }

  /// The row that has the first maximum of each column. A NaN wins only if it leads its bag.
  Value winners() const {
    const auto of_own_bag = [&](Value x) {
      return take_along(x, 0, counted_, {indices_.numel(), x.size(1)});
    };
    const Value order = coordinate(table_.graph(), counted_.shape(), 0);
    const Value leads = equal(order, of_own_bag(fold(Arith::Min, order)));
    const Value score =
        where(is_nan(rows()), where(leads, INFINITY, number_like(table_, -INFINITY)), rows());
    const Value is_best = equal(score, of_own_bag(fold(Arith::Max, score)));
    const Value first = fold(Arith::Min, where(is_best, order, extent_like(order, order.numel())));
    return take_from_plane(indices_, 1, first);
  }

 private:
  Value table_;
  Extent bags_;
  Value indices_, owners_, counted_;
};

}  // namespace

Value aten::grid_sampler_2d(Value x, Value grid, int64_t interpolation, int64_t padding,
                            bool aligns_corners) {
  require(x.rank() == 4 && grid.rank() == 4 && x.size(0) == grid.size(0) && grid.size(3) == 2 &&
          x.size(2) > 0 && x.size(3) > 0 && x.size(2) * x.size(3) < INT32_MAX);
  require(interpolation >= kBilinear && interpolation <= kBicubic && padding >= kZeros &&
          padding <= kReflection);
  const Shape shape = {x.size(0), x.size(1), grid.size(1), grid.size(2)};
  const GridAxis down{extent_like(x, x.size(2)), padding, aligns_corners};
  const GridAxis across{extent_like(x, x.size(3)), padding, aligns_corners};
  const auto component = [&](int which) { return move_axis(slice(grid, 3, which, 1), 3, 1); };
  const Value plane = unsqueeze(as_plane(x, 2), 2);
  const auto columns = across.neighbours(component(0), interpolation);
  OptionalValue total;
  for (const auto& [row, row_weight] : down.neighbours(component(1), interpolation)) {
    for (const auto& [column, column_weight] : columns) {
      const Value place = cast(row, DType::I32) * scalar(x.graph(), x.size(3), DType::I32) +
                          cast(column, DType::I32);
      const Value index =
          cast(where(down.holds(row) & across.holds(column), place, -1), DType::I64);
      const Value term = take_along(plane, 3, index, shape) * (row_weight * column_weight);
      total = total ? *total + term : term;
    }
  }
  return *total;
}

Results aten::embedding_bag(Value table, Value indices, Value offsets, bool /*scales_by_frequency*/,
                            int64_t mode, bool /*sparse*/, OptionalValue weights,
                            bool has_last_offset, int64_t padding_idx, const View& table_layout,
                            const View& weights_layout) {
  require(mode >= kSum && mode <= kMax && padding_idx >= -1);
  require(!weights || (mode == kSum && weights->shape() == indices.shape()));
  // Eager leaves the owners out where it has a fast kernel.
  const auto has_dense_rows = [](const View& x) { return x.rank() == 0 || x.strides.back() == 1; };
  const bool omits_owners = mode == kSum && padding_idx < 0 && table.dtype() != DType::F64 &&
                            has_dense_rows(table_layout) && has_dense_rows(weights_layout);
  const Bags bags(table, indices, offsets, has_last_offset, padding_idx);
  const auto as_index = [&](Value x) { return cast(x, indices.dtype()); };
  const Value owners = as_index(omits_owners ? slice(indices, 0, 0, 0) : bags.owners());
  const Value sizes = bags.sizes();
  if (mode == kMax) {
    const Value winners = bags.winners();
    return {take_along(table, 0, where(sizes > 0, winners, -1), winners.shape()), owners,
            as_index(flatten(sizes)), as_index(winners)};
  }
  const Value scales = weights ? unsqueeze(*weights, 1) : number_like(table, 1);
  const Value total = bags.fold(Arith::Add, bags.rows() * scales);
  const Value shown = as_index(flatten(mode == kMean ? sizes : sizes * 0));
  return {mode == kMean ? total / cast(maximum(sizes, 1), table.dtype()) : total, owners, shown,
          shown};
}

Results aten::embedding_bag_forward_only(Value table, Value indices, Value offsets,
                                         bool scales_by_frequency, int64_t mode, bool sparse,
                                         OptionalValue weights, bool has_last_offset,
                                         int64_t padding_idx, const View& table_layout,
                                         const View& weights_layout) {
  Results results =
      embedding_bag(table, indices, offsets, scales_by_frequency, mode, sparse, weights,
                    has_last_offset, padding_idx, table_layout, weights_layout);
  if (mode == kSum)
    results[2] = results[3] = zeros(table.graph(), offsets.shape(), offsets.dtype());
  return results;
}

Value aten::embedding_bag_backward(Value grad, Value indices, Value offsets, Value /*owners*/,
                                   Value sizes, Value winners, Extent rows,
                                   bool scales_by_frequency, int64_t mode, bool sparse,
                                   OptionalValue weights, int64_t padding_idx) {
  require(!sparse && grad.rank() == 2 && indices.rank() == 1 && offsets.rank() == 1 &&
          indices.numel() > 0 && grad.numel() > 0 && mode >= kSum && mode <= kMax);
  require(!weights || (mode == kSum && weights->shape() == indices.shape()));
  require(mode == kSum || (sizes.rank() == 1 && sizes.numel() >= grad.size(0)));
  if (scales_by_frequency) throw NotLowered();
  const Value blank = zeros(grad.graph(), {rows, grad.size(1)}, grad.dtype());
  if (mode != kSum) sizes = unsqueeze(slice(sizes, 0, 0, grad.size(0)), 1);
  if (mode == kMax) {
    require(winners.shape() == grad.shape());
    return put_along(blank, 0, where(sizes > 0, cast(winners, DType::I64), -1), grad, Arith::Add);
  }
  if (mode == kMean) grad = grad / cast(maximum(sizes, 1), grad.dtype());
  Value terms = rows_of(grad, owners_of(indices, offsets));
  if (weights) terms = terms * unsqueeze(*weights, 1);
  indices = unsqueeze(cast(indices, DType::I64), 1);
  return put_along(blank, 0, where(equal(indices, padding_idx), -1, indices), terms, Arith::Add);
}

Value aten::embedding_bag_per_sample_weights_backward(Value grad, Value table, Value indices,
                                                      Value offsets, Value /*owners*/, int64_t mode,
                                                      int64_t padding_idx) {
  require(mode == kSum && grad.rank() == 2 && table.rank() == 2 && grad.size(1) == table.size(1) &&
          indices.rank() == 1 && offsets.rank() == 1 && indices.numel() > 0);
  const Value products = rows_of(grad, owners_of(indices, offsets)) * rows_of(table, indices);
  return where(equal(cast(indices, DType::I64), padding_idx), 0, flatten(sum(products, {1})));
}

}  // namespace wick
