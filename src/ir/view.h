// Index maps: the one notation for slices, transposes, broadcasts, reshapes and windows.
#pragma once

#include <optional>
#include <vector>

#include "ir/extent.h"

namespace wick {

using Axes = std::vector<int64_t>;

/// Maps an index of `shape` to the position `offset + index . strides` in a source that is
/// flattened in row-major order. Strides may be zero or negative.
struct View {
  Shape shape;
  Shape strides;
  Extent offset;

  static View contiguous(const Shape& shape);
  /// Maps every index to position 0.
  static View constant(const Shape& shape);

  int rank() const { return count(shape); }
  /// Whether it visits the positions from 0 upwards, each once.
  bool is_contiguous() const;
  /// Whether it repeats an element along some axis.
  bool broadcasts() const;
  /// Axis `i` of the result is axis `order[i]` of this view.
  View permuted(const Axes& order) const;
  /// The axes from the largest stride to the smallest. Axes that do not move keep their places.
  Axes memory_order() const;
};

/// Whether two views of one shape visit the same positions in the same order.
bool same_positions(const View& a, const View& b);

/// The same positions in the same order, with the fewest axes.
View coalesced(const View& view);

/// The single view that equals `outer` taken of the result of `inner`. There is none if `outer`
/// merges axes that `inner` does not lay out one after the other.
std::optional<View> compose(const View& outer, const View& inner);

Axes all_axes(int rank);
Axes inverse(const Axes& order);

template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

template <typename T>
std::vector<T> joined(std::vector<T> head, const std::vector<T>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

/// The items from `begin` up to `end`; a negative bound counts from the back.
template <typename T>
std::vector<T> part(const std::vector<T>& items, int64_t begin, std::optional<int64_t> end = {}) {
  const auto at = [&](int64_t bound) { return (bound < 0 ? items.end() : items.begin()) + bound; };
  return {at(begin), end ? at(*end) : items.end()};
}

}  // namespace wick
