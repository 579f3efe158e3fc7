// What a run has overwritten in existing storages, so that a failure can put it back.
#pragma once

#include <vector>

#include "runtime/image.h"
#include "runtime/memory.h"

namespace wick {

/// Its time and memory follow the elements that are saved, and not the storages that they are in.
class Journal {
 public:
  /// `buffers` has the address of each buffer.
  void save(const Footprint& footprint, void* const* buffers);
  /// Leaves each element as it was when it was first saved.
  void restore();

 private:
  /// Each start has as many runs of adjacent bytes, at equal distances.
  struct Entry {
    std::vector<char*> starts;
    int64_t runs = 1;
    int64_t run_bytes = 0;
    int64_t distance = 0;
    Memory contents;

    template <typename Copy>
    void for_each_run(const Copy& copy) const;
  };

  class Walk;

  std::vector<Entry> entries_;
};

}  // namespace wick
