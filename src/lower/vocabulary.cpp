#include "lower/vocabulary.h"

#include <algorithm>

namespace wick {
namespace {

/// A view of `source` over `shape`, then over the source's axis `axis`.
View indexed_along(Value source, int64_t axis, const Shape& shape) {
  View map = View::contiguous(source.shape());
  map.strides.push_back(map.strides[axis]);
  map.strides[axis] = 0;
  map.shape = joined(shape, {source.size(axis)});
  return map;
}

}  // namespace

int64_t axis_of(int64_t dim, int rank) {
  require(dim >= -std::max(rank, 1) && dim < std::max(rank, 1));
  return wrap_axis(dim, rank);
}

Axes reduced_axes(const std::optional<Axes>& dims, int rank) {
  if (!dims || dims->empty()) return all_axes(rank);
  Axes axes;
  for (const int64_t dim : *dims) axes.push_back(axis_of(dim, rank));
  std::sort(axes.begin(), axes.end());
  require(std::adjacent_find(axes.begin(), axes.end()) == axes.end());
  return rank == 0 ? Axes{} : axes;
}

Value squeezed(Value reduced, const Axes& axes, bool keepdim) {
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    const bool is_dropped = !keepdim && std::find(axes.begin(), axes.end(), axis) != axes.end();
    if (!is_dropped) shape.push_back(reduced.size(axis));
  }
  return reshape(reduced, shape);
}

Extent terms_of(Value x, const Axes& axes) { return numel(permuted(x.shape(), axes)); }

Value centre_of(Value x, const Axes& axes, const Axes& later) {
  const auto combined = [&](Arith combine, Value terms) {
    terms = reduce(combine, terms, axes);
    return later.empty() ? terms : reduce(combine, terms, later);
  };
  const Value total = combined(Arith::Add, cast(x, DType::F64));
  const Value terms = extent_like(total, terms_of(x, joined(axes, later)));
  // A short row waits for this, and the reciprocal's rounding is lost in the cast.
  if (x.dtype() != DType::F64) return cast(total * (1 / terms), x.dtype());
  // No wider type is left to sum in.
  return minimum(maximum(total / terms, combined(Arith::Min, x)), combined(Arith::Max, x));
}

Shape per_axis(const Shape& numbers, int axes) {
  require(numbers.size() == 1 || count(numbers) == axes);
  return numbers.size() == 1 ? Shape(axes, numbers[0]) : numbers;
}

Shape per_axis(const Axes& numbers, int axes) {
  return per_axis(Shape(numbers.begin(), numbers.end()), axes);
}

Value along(Value x, int64_t axis, int rank) {
  Shape shape(rank, 1);
  shape[wrap_axis(axis, rank)] = x.numel();
  return reshape(x, shape);
}

Value reversed(Value x, const Axes& axes) {
  for (const int64_t axis : axes) x = slice(x, axis, x.size(axis) - 1, x.size(axis), -1);
  return x;
}

Value sum_to(Value x, const Shape& shape) {
  const int added = x.rank() - count(shape);
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return reshape(sum(x, axes), shape);
}

Value take_along(Value source, int64_t axis, Value index, const Shape& shape) {
  return gather(view(source, indexed_along(source, axis, shape)), {index});
}

Value put_along(Value base, int64_t axis, Value index, Value values, std::optional<Arith> combine) {
  const Shape shape = broadcast_shape({index, values});
  return update(base, indexed_along(base, axis, shape), values, {index}, combine);
}

Value checked_index(Value index, Extent bound, bool wraps) {
  require(index.dtype() == DType::I64 || index.dtype() == DType::I32);
  index = cast(index, DType::I64);
  const Value limit = extent_like(index, bound);
  if (wraps) index = where(index < 0, index + limit, index);
  check((index >= 0) & (index < limit));
  return index;
}

}  // namespace wick
