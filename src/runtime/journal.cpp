#include "runtime/journal.h"

#include <algorithm>

namespace wick {

/// Lists the runs of adjacent elements that a region consists of.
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
    for (const int64_t axis : target_.memory_order()) {
      const bool selects = std::ranges::any_of(region.indices, [&](const Access& index) {
        return index.view.strides[axis].hint() != 0;
      });
      const int64_t stride = target_.strides[axis].hint();
      const int64_t extent = target_.shape[axis].hint();
      if (extent == 0) return;
      if (!selects && stride == 1 && run_length_ == 1) {
        run_length_ = extent;
      } else if (extent > 1 && (selects || stride != 0)) {
        axes_.push_back(axis);
      }
    }
    visit(0, target_.offset.hint());
  }

  std::vector<Run> runs() && { return std::move(runs_); }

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
    const Run run{data_ + position * element_bytes_, run_length_ * element_bytes_};
    if (!runs_.empty() && runs_.back().start + runs_.back().bytes == run.start) {
      runs_.back().bytes += run.bytes;
    } else {
      runs_.push_back(run);
    }
  }

  const Save& region_;
  const View& target_;
  int64_t element_bytes_;
  char* data_;
  std::vector<const int64_t*> indices_;  // At the point that is being visited.
  Axes axes_;                            // Those that number the runs, outermost first.
  int64_t run_length_ = 1;
  std::vector<Run> runs_;
};

void Journal::save(const Save& region, int element_bytes, void* const* buffers) {
  Entry entry{Walk(region, element_bytes, buffers).runs()};
  int64_t bytes = 0;
  for (const Run& run : entry.runs) bytes += run.bytes;
  entry.contents = allocate(bytes);
  char* next = static_cast<char*>(entry.contents.get());
  for (const Run& run : entry.runs) next = std::copy_n(run.start, run.bytes, next);
  entries_.push_back(std::move(entry));
}

void Journal::restore() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const char* next = static_cast<const char*>(entries_.back().contents.get());
    for (const Run& run : entries_.back().runs) {
      std::copy_n(next, run.bytes, run.start);
      next += run.bytes;
    }
  }
}

}  // namespace wick
