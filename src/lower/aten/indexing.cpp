#include "aten/indexing.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace wick {
namespace {

using OptionalValues = std::vector<OptionalValue>;

constexpr int64_t kMostCountedInFloat = 1 << 24;

/// In indexing, a scalar counts as a vector of one element.
Value with_an_axis(Value x) { return x.rank() == 0 ? flatten(x) : x; }

/// Elements of a tensor, in the terms of the primitives Gather and Update.
struct Selection {
  View map;
  Values indices;

  Shape shape() const { return part(map.shape, 0, map.rank() - count(indices)); }
  Value read(Value x) const { return gather(view(x, map), indices); }

  Value write(Value x, Value values, std::optional<Arith> combine = {}) const {
    const DType type = combine ? arithmetic_type(x.dtype()) : x.dtype();
    return cast(update(cast(x, type), map, cast(values, type), indices, combine), x.dtype());
  }
};

/// `x[indices]`. The axes of the indices replace the indexed ones, or lead if those lie apart.
Selection by_indices(Value x, const OptionalValues& optional_indices) {
  require(count(optional_indices) <= x.rank());
  Axes indexed;
  Axes kept;
  Values indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_indexed = axis < count(optional_indices) && optional_indices[axis];
    (is_indexed ? indexed : kept).push_back(axis);
    if (is_indexed) indices.push_back(*optional_indices[axis]);
  }
  require(!indices.empty());
  const Shape block = broadcast_shape(indices);
  const int64_t place = indexed.back() - indexed[0] < count(indexed) ? indexed[0] : 0;
  View map = View::contiguous(x.shape()).permuted(joined(kept, indexed));
  map.shape.insert(map.shape.begin() + place, block.begin(), block.end());
  map.strides.insert(map.strides.begin() + place, block.size(), 0);
  for (int i = 0; i < count(indices); ++i) {
    // An index that broadcasts to nothing is never looked at, and so cannot be out of range.
    const Value used = numel(block) == 0 ? broadcast(indices[i], block) : indices[i];
    const Value index = checked_index(used, x.size(indexed[i]), true);
    indices[i] = reshape(broadcast(index, block), joined(block, Shape(count(kept) - place, 1)));
  }
  return {map, indices};
}

/// The positions `index` along an axis, within the part of `x` that `shape` covers.
Selection along_axis(Value x, int64_t axis, Value index, const Shape& shape, bool wraps = false) {
  Shape strides = View::contiguous(x.shape()).strides;
  strides.push_back(std::exchange(strides[axis], 0));
  return {{joined(shape, {x.size(axis)}), strides, 0}, {checked_index(index, x.size(axis), wraps)}};
}

/// One element for each of the index's, as in `scatter`.
Selection elements(Value x, int64_t dim, Value index) {
  x = with_an_axis(x);
  index = with_an_axis(index);
  return along_axis(x, axis_of(dim, x.rank()), index, index.shape());
}

/// One slice for each element of the index, as in `index_add`.
Selection slices(Value x, int64_t dim, Value index, bool wraps = false) {
  require(index.rank() <= 1);
  x = with_an_axis(x);
  const int64_t axis = axis_of(dim, x.rank());
  Shape shape = x.shape();
  shape[axis] = index.numel();
  return along_axis(x, axis, along(index, axis, x.rank()), shape, wraps);
}

/// Elements by their row-major positions, as in `take`.
Selection positions(Value x, Value index) {
  require(index.dtype() == DType::I64 && (x.numel() != 0 || index.numel() == 0));
  return by_indices(flatten(x), {index});
}

/// The corner of `source` that a scatter reads.
Value cut_to(Value source, Value index) {
  return view(source, {with_an_axis(index).shape(),
                       View::contiguous(with_an_axis(source).shape()).strides, 0});
}

std::optional<Arith> adding_if(bool accumulate) {
  return accumulate ? std::optional(Arith::Add) : std::nullopt;
}

Arith combiner(std::string_view reduce) {
  if (reduce == "sum" || reduce == "add" || reduce == "mean") return Arith::Add;
  if (reduce == "prod" || reduce == "multiply") return Arith::Mul;
  require(reduce == "amax" || reduce == "max" || reduce == "amin" || reduce == "min");
  return reduce.ends_with("max") ? Arith::Max : Arith::Min;
}

Value reduce_into(Value x, const Selection& selection, Value values, std::string_view reduce,
                  bool include_self) {
  const Arith combine = combiner(reduce);
  if (!include_self) x = selection.write(x, x.like(identity_of(combine, x.dtype())));
  const Value total = selection.write(x, values, combine);
  if (reduce != "mean") return total;
  require(x.dtype() != DType::Bool);
  const Value own = broadcast(number_like(x, include_self), x.shape());
  const Value counted = selection.write(own, number_like(x, 1), Arith::Add);
  const Value terms = where(equal(counted, 0), 1, counted);
  // Integers round down.
  return is_float(x.dtype()) ? total / terms : total / terms - cast(total % terms < 0, x.dtype());
}

/// For each element of a mask in row-major order: how many before it are true, and the total.
struct Tally {
  explicit Tally(Value mask) {
    require(mask.dtype() == DType::Bool);
    const Value ones = cast(flatten(mask), DType::I64);
    earlier = reshape(scan(Arith::Add, ones, 0) - 1, mask.shape());
    total = sum(ones, {0});
  }

  Value earlier;  // Meaningful where the mask is true.
  Value total;
};

/// `x[:, ..., mask] = values`, with the mask over the axes from `first` on.
Value put_masked(Value x, int first, Value mask, Value values, bool accumulate) {
  const int end = first + mask.rank();
  require(mask.rank() > 0 && end <= x.rank() && part(x.shape(), first, end) == mask.shape());
  const Shape shape =
      joined(joined(part(x.shape(), 0, first), {mask.numel()}), part(x.shape(), end));
  require(values.rank() <= count(shape));
  values = reshape(values, joined(Shape(count(shape) - values.rank(), 1), values.shape()));
  mask = along(mask, first, count(shape));
  if (values.size(first) != 1) {
    const Tally tally(mask);
    check(equal(tally.total, extent_like(tally.total, values.size(first))));
    Shape chosen = shape;
    chosen[first] = values.size(first);
    values = take_along(broadcast(values, chosen), first, tally.earlier, shape);
  }
  const Value old = reshape(x, shape);
  values = broadcast(values, shape);
  if (accumulate) {
    const DType wide = arithmetic_type(x.dtype());
    values = cast(cast(old, wide) + cast(values, wide), x.dtype());
  }
  return reshape(where(mask, values, old), x.shape());
}

}  // namespace

Value aten::gather_along(Value x, int64_t dim, Value index, bool /*sparse_grad*/) {
  if (index.numel() == 0) return zeros(x.graph(), index.shape(), x.dtype());
  return elements(x, dim, index).read(x);
}

Value aten::index_select(Value x, int64_t dim, Value index) {
  const Value selected = slices(x, dim, index).read(x);
  if (x.rank() > 0) return selected;
  require(index.numel() == 1);
  return reshape(selected, {});
}

Value aten::embedding(Value table, Value indices, Extent /*padding_idx*/,
                      bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  require(table.rank() == 2);
  return reshape(index_select(table, 0, flatten(indices)),
                 joined(indices.shape(), {table.size(1)}));
}

Value aten::embedding_dense_backward(Value grad, Value indices, Extent rows, Extent padding_idx,
                                     bool scale_grad_by_freq) {
  require(!is_float(indices.dtype()) && grad.rank() > 0 &&
          grad.numel() == indices.numel() * grad.size(-1));
  grad = reshape(grad, {indices.numel(), grad.size(-1)});
  // An index out of range writes nothing.
  Value index = along(cast(indices, DType::I64), 0, 2);
  index = where(equal(index, extent_like(index, padding_idx)), -1, index);
  const auto total = [&](Value values) {
    return put_along(zeros(grad.graph(), {rows, values.size(1)}, grad.dtype()), 0, index, values,
                     Arith::Add);
  };
  if (!scale_grad_by_freq) return total(grad);
  return total(grad) / maximum(total(broadcast(number_like(grad, 1), index.shape())), 1);
}

Value aten::index(Value x, const OptionalValues& indices) { return by_indices(x, indices).read(x); }

Value aten::index_put_impl(Value x, const OptionalValues& indices, Value values, bool accumulate,
                           bool /*unsafe*/) {
  const auto is_given = [](const OptionalValue& index) { return index.has_value(); };
  const auto first = std::find_if(indices.begin(), indices.end(), is_given);
  if (std::count_if(first, indices.end(), is_given) == 1 && (*first)->dtype() == DType::Bool) {
    require(count(indices) - 1 + (*first)->rank() <= x.rank());
    return put_masked(x, static_cast<int>(first - indices.begin()), **first, values, accumulate);
  }
  return by_indices(x, indices).write(x, values, adding_if(accumulate));
}

Value aten::take(Value x, Value index) { return positions(x, index).read(x); }

Value aten::put(Value x, Value index, Value source, bool accumulate) {
  require(source.numel() == index.numel());
  return positions(x, index).write(x, reshape(source, index.shape()), adding_if(accumulate));
}

Value aten::scatter(Value x, int64_t dim, Value index, Value source) {
  return index.numel() == 0 ? x : elements(x, dim, index).write(x, cut_to(source, index));
}

Value aten::scatter_number(Value x, int64_t dim, Value index, Value value) {
  return index.numel() == 0 ? x : elements(x, dim, index).write(x, value);
}

Value aten::scatter(Value x, int64_t dim, Value index, Value source, std::string_view reduce) {
  return scatter_reduce(x, dim, index, source, reduce, true);
}

Value aten::scatter_number(Value x, int64_t dim, Value index, Value value,
                           std::string_view reduce) {
  return scatter(x, dim, index, broadcast(value, index.shape()), reduce);
}

Value aten::scatter_add(Value x, int64_t dim, Value index, Value source) {
  return scatter(x, dim, index, source, "add");
}

Value aten::scatter_reduce(Value x, int64_t dim, Value index, Value source, std::string_view reduce,
                           bool include_self) {
  if (index.numel() == 0) return x;
  return reduce_into(x, elements(x, dim, index), cut_to(source, index), reduce, include_self);
}

Value aten::index_add(Value x, int64_t dim, Value index, Value source, Value alpha) {
  return slices(x, dim, index).write(x, source * alpha, Arith::Add);
}

Value aten::index_reduce(Value x, int64_t dim, Value index, Value source, std::string_view reduce,
                         bool include_self) {
  return reduce_into(x, slices(x, dim, index), source, reduce, include_self);
}

Value aten::index_copy(Value x, int64_t dim, Value index, Value source) {
  return slices(x, dim, index).write(x, source);
}

Value aten::index_fill(Value x, int64_t dim, Value index, Value value) {
  require(index.dtype() == DType::I64 && value.rank() == 0);
  return slices(x, dim, index, true).write(x, value);
}

Value aten::masked_scatter(Value x, Value mask, Value source) {
  mask = broadcast(mask, x.shape());
  const Tally tally(mask);
  check(tally.total <= extent_like(tally.total, source.numel()));
  const Value taken = take_along(flatten(source), 0, flatten(tally.earlier), {x.numel()});
  return where(mask, reshape(taken, x.shape()), x);
}

Value aten::nonzero_static(Value x, Extent size, int64_t fill) {
  require(size >= 0 && x.rank() > 0 && x.numel() > 0);
  const Value mask = flatten(unequal(cast(x, arithmetic_type(x.dtype())), 0));
  const Value places = put_along(full(x.graph(), {size}, {DType::I64, -1}), 0,
                                 where(mask, Tally(mask).earlier, -1), iota(x.graph(), x.numel()));
  Values coordinates(x.rank());
  Value rest = places;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Value extent = extent_like(rest, x.size(axis));
    coordinates[axis] = unsqueeze(where(places<0, fill, axis> 0 ? rest % extent : rest), 1);
    rest = rest / extent;
  }
  return concat(coordinates, 1);
}

Value aten::histc(Value x, int64_t bins, Value low, Value high, DType common) {
  require(bins > 0 && x.numel() > 0);
  // Eager's counts stop where the type's whole numbers do, and its bins follow the type's rounding.
  if (is_half(common) || x.numel() > kMostCountedInFloat) throw NotLowered();
  x = flatten(x);
  low = cast(low, DType::F64);
  high = cast(high, DType::F64);
  const Value is_open = equal(low, high);
  low = where(is_open, cast(reduce(Arith::Min, x, {0}), DType::F64), low);
  high = where(is_open, cast(reduce(Arith::Max, x, {0}), DType::F64), high);
  const Value margin = cast(equal(low, high), DType::F64);
  low = cast(low - margin, x.dtype());
  high = cast(high + margin, x.dtype());
  check((low < high) & (high - low < INFINITY));
  const Value bin = minimum(cast((x - low) * bins / (high - low), DType::I64), bins - 1);
  return put_along(zeros(x.graph(), {bins}, x.dtype()), 0, where((x >= low) & (x <= high), bin, -1),
                   number_like(x, 1), Arith::Add);
}

// PyTorch's form selects by the mask, and so needs its values on the host.
Value aten::masked_scatter_backward(Value grad, Value mask, const Shape& sizes) {
  mask = flatten(broadcast(mask, grad.shape()));
  const Tally tally(mask);
  check(tally.total <= extent_like(tally.total, numel(sizes)));
  const Value base = zeros(grad.graph(), {numel(sizes)}, grad.dtype());
  return reshape(put_along(base, 0, where(mask, tally.earlier, -1), flatten(grad)), sizes);
}

}  // namespace wick
