#include "runtime/journal.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace wick {

/// Finds the runs that a footprint consists of.
class Journal::Walk {
 public:
  Walk(const Footprint& footprint, void* const* buffers)
      : footprint_(footprint), data_(static_cast<char*>(buffers[footprint.buffer])) {
    for (const Footprint::Index& index : footprint.indices)
      indices_.push_back(static_cast<const int64_t*>(buffers[index.buffer]) + index.offset);
  }

  Entry entry() && {
    entry_.run_bytes = footprint_.element_bytes;
    if (std::ranges::count(footprint_.shape, 0) > 0) return entry_;
    for (const int axis : innermost_first()) {
      const bool selects = std::ranges::any_of(
          footprint_.indices, [&](const auto& index) { return index.strides[axis] != 0; });
      const int64_t distance = footprint_.strides[axis] * footprint_.element_bytes;
      const int64_t extent = footprint_.shape[axis];
      if (extent == 1 || (distance == 0 && !selects)) continue;
      if (!selects && distance == entry_.run_bytes) {
        entry_.run_bytes *= extent;
      } else if (!selects && entry_.runs == 1) {
        entry_.runs = extent;
        entry_.distance = distance;
      } else {
        axes_.insert(axes_.begin(), axis);
      }
    }
    visit(0, footprint_.offset);
    return std::move(entry_);
  }

 private:
  std::vector<int> innermost_first() const {
    std::vector<int> axes(footprint_.shape.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    std::ranges::sort(axes, {}, [&](int axis) { return std::abs(footprint_.strides[axis]); });
    return axes;
  }

  void visit(int depth, int64_t position) {
    if (depth == count(axes_)) return add(position);
    const int axis = axes_[depth];
    const int64_t extent = footprint_.shape[axis];
    for (int64_t i = 0; i < extent; ++i) {
      if (i > 0) move_indices(axis, 1);
      visit(depth + 1, position + i * footprint_.strides[axis]);
    }
    move_indices(axis, 1 - extent);
  }

  void move_indices(int axis, int64_t steps) {
    for (int i = 0; i < count(indices_); ++i)
      indices_[i] += steps * footprint_.indices[i].strides[axis];
  }

  void add(int64_t position) {
    for (int i = 0; i < count(indices_); ++i) {
      const int64_t index = *indices_[i];
      if (index < 0 || index >= footprint_.indices[i].bound) return;
      position += index * footprint_.indices[i].step;
    }
    entry_.starts.push_back(data_ + position * footprint_.element_bytes);
  }

  const Footprint& footprint_;
  char* data_;
  std::vector<const int64_t*> indices_;  // At the point that is being visited.
  std::vector<int> axes_;                // Those that number the starts, outermost first.
  Entry entry_;
};

template <typename Copy>
void Journal::Entry::for_each_run(const Copy& copy) const {
  const auto visit = [&](auto bytes) {
    char* saved = static_cast<char*>(contents.get());
    for (char* start : starts) {
      for (int64_t run = 0; run < runs; ++run, saved += bytes)
        copy(start + run * distance, saved, bytes);
    }
  };
  // A column of floats is common, and a call for each would take longer than its write.
  run_bytes == 4 ? visit(std::integral_constant<int64_t, 4>()) : visit(run_bytes);
}

void Journal::save(const Footprint& footprint, void* const* buffers) {
  Entry entry = Walk(footprint, buffers).entry();
  entry.contents = allocate(std::ssize(entry.starts) * entry.runs * entry.run_bytes);
  entry.for_each_run(
      [](const char* place, char* saved, auto bytes) { std::memcpy(saved, place, bytes); });
  entries_.push_back(std::move(entry));
}

void Journal::restore() {
  for (; !entries_.empty(); entries_.pop_back()) {
    entries_.back().for_each_run(
        [](char* place, const char* saved, auto bytes) { std::memcpy(place, saved, bytes); });
  }
}

}  // namespace wick
