#include "runtime/journal.h"

#include <algorithm>
#include <cstring>

namespace wick {

/// Finds the runs that a region consists of.
class Journal::Walk {
 public:
  Walk(const Save& region, int element_bytes, void* const* buffers)
      : region_(region),
        target_(region.target.view),
        element_bytes_(element_bytes),
        data_(static_cast<char*>(buffers[region.target.buffer])) {
    for (const Access& index : region.indices)
      indices_.push_back(static_cast<const int64_t*>(buffers[index.buffer]) +
                         index.view.offset.hint());
  }

  Entry entry() && {
    entry_.run_bytes = element_bytes_;
    if (numel(target_.shape).hint() == 0) return entry_;
    const Axes order = target_.memory_order();
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      const bool selects = std::ranges::any_of(region_.indices, [&](const Access& index) {
        return index.view.strides[*axis].hint() != 0;
      });
      const int64_t distance = target_.strides[*axis].hint() * element_bytes_;
      const int64_t extent = target_.shape[*axis].hint();
      if (extent == 1 || (distance == 0 && !selects)) continue;
      if (!selects && distance == entry_.run_bytes) {
        entry_.run_bytes *= extent;
      } else if (!selects && entry_.runs == 1) {
        entry_.runs = extent;
        entry_.distance = distance;
      } else {
        axes_.insert(axes_.begin(), *axis);
      }
    }
    visit(0, target_.offset.hint());
    return std::move(entry_);
  }

 private:
  void visit(int depth, int64_t position) {
    if (depth == count(axes_)) return add(position);
    const int64_t axis = axes_[depth];
    const int64_t extent = target_.shape[axis].hint();
    for (int64_t i = 0; i < extent; ++i) {
      if (i > 0) move_indices(axis, 1);
      visit(depth + 1, position + i * target_.strides[axis].hint());
    }
    move_indices(axis, 1 - extent);
  }

  void move_indices(int64_t axis, int64_t steps) {
    for (int i = 0; i < count(indices_); ++i)
      indices_[i] += steps * region_.indices[i].view.strides[axis].hint();
  }

  void add(int64_t position) {
    for (int i = 0; i < count(indices_); ++i) {
      const int64_t index = *indices_[i];
      if (index < 0 || index >= region_.target.index_bounds[i].hint()) return;
      position += index * region_.target.index_strides[i].hint();
    }
    entry_.starts.push_back(data_ + position * element_bytes_);
  }

  const Save& region_;
  const View& target_;
  int64_t element_bytes_;
  char* data_;
  std::vector<const int64_t*> indices_;  // At the point that is being visited.
  Axes axes_;                            // Those that number the starts, outermost first.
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

void Journal::save(const Save& region, int element_bytes, void* const* buffers) {
  Entry entry = Walk(region, element_bytes, buffers).entry();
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
