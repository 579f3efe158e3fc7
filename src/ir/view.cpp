#include "ir/view.h"

#include <algorithm>
#include <numeric>

namespace wick {
namespace {

/// The index in `shape` of a row-major position. The first axis takes any excess.
Shape unflatten(Extent position, const Shape& shape) {
  Shape index(shape.size());
  for (int axis = count(shape) - 1; axis > 0; --axis) {
    index[axis] = position % shape[axis];
    position = position / shape[axis];
  }
  index[0] = position;
  return index;
}

Extent dot(const Shape& a, const Shape& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), Extent(0));
}

}  // namespace

View View::contiguous(const Shape& shape) {
  View view = constant(shape);
  Extent stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) view.strides[axis] = stride;
    stride *= shape[axis];
  }
  return view;
}

View View::constant(const Shape& shape) { return {shape, Shape(shape.size()), 0}; }

bool View::is_contiguous() const { return same_positions(*this, contiguous(shape)); }

bool View::broadcasts() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] == 0) return true;
  }
  return false;
}

View View::permuted(const Axes& order) const {
  return {wick::permuted(shape, order), wick::permuted(strides, order), offset};
}

Axes View::memory_order() const {
  Axes moving;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis].hint() != 1 && strides[axis].hint() != 0) moving.push_back(axis);
  }
  Axes sorted = moving;
  std::stable_sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) {
    return std::abs(strides[a].hint()) > std::abs(strides[b].hint());
  });
  Axes order = all_axes(rank());
  for (int i = 0; i < count(moving); ++i) order[moving[i]] = sorted[i];
  return order;
}

bool same_positions(const View& a, const View& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != 1 && !coincide(a.strides[axis], b.strides[axis])) return false;
  }
  return coincide(a.offset, b.offset);
}

View coalesced(const View& view) {
  View result{{}, {}, view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    if (result.rank() > 0 &&
        coincide(result.strides.back(), view.strides[axis] * view.shape[axis])) {
      result.shape.back() *= view.shape[axis];
      result.strides.back() = view.strides[axis];
    } else {
      result.shape.push_back(view.shape[axis]);
      result.strides.push_back(view.strides[axis]);
    }
  }
  return result;
}

std::optional<View> compose(const View& outer, const View& inner) {
  const View source = coalesced(inner);
  View result = View::constant(outer.shape);
  result.offset = source.offset;
  if (source.rank() == 0) return result;

  // A step along an outer axis is a step in the source's index. That holds everywhere as long as
  // no coordinate leaves its range, so that nothing carries into the next.
  Shape lowest = unflatten(outer.offset, source.shape);
  Shape highest = lowest;
  result.offset += dot(lowest, source.strides);
  for (int axis = 0; axis < outer.rank(); ++axis) {
    if (outer.shape[axis] == 1) continue;
    const bool backwards = outer.strides[axis] < 0;
    const int64_t sign = backwards ? -1 : 1;
    const Shape step = unflatten(outer.strides[axis] * sign, source.shape);
    result.strides[axis] = dot(step, source.strides) * sign;
    Shape& reach = backwards ? lowest : highest;
    for (int i = 1; i < source.rank(); ++i) reach[i] += step[i] * (outer.shape[axis] - 1) * sign;
  }
  for (int i = 1; i < source.rank(); ++i) {
    if (is_surely_less(-1, lowest[i]) && is_surely_less(highest[i], source.shape[i])) continue;
    // An extent that is 1 for some sizes makes them carry, even under the identity.
    const bool is_identity = coincide(outer.shape, inner.shape) && outer.is_contiguous();
    return is_identity ? std::optional(inner) : std::nullopt;
  }
  return result;
}

Axes all_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int i = 0; i < count(order); ++i) result[order[i]] = i;
  return result;
}

}  // namespace wick
