// What a run has overwritten in existing storages, so that a failure can put it back.
#pragma once

#include <vector>

#include "runtime/memory.h"
#include "schedule/schedule.h"

namespace wick {

/// Its time and memory follow the elements that are saved, and not the storages that they are in.
class Journal {
 public:
  /// The extents must be actual ones. `buffers` has the address of each buffer.
  void save(const Save& region, int element_bytes, void* const* buffers);
  /// Leaves each element as it was when it was first saved.
  void restore();

 private:
  struct Run {
    char* start;
    int64_t bytes;
  };

  struct Entry {
    std::vector<Run> runs;
    Memory contents;
  };

  class Walk;

  std::vector<Entry> entries_;
};

}  // namespace wick
