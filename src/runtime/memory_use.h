// How much memory the device holds, and how to give back what it can do without.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace wick {

/// A number of bytes and its peak. Any thread may change it.
class Gauge {
 public:
  void add(int64_t bytes) {
    const int64_t now = current_ += bytes;
    for (int64_t known = peak_; now > known && !peak_.compare_exchange_weak(known, now);) {
    }
  }

  int64_t current() const { return current_; }
  int64_t peak() const { return peak_; }
  void reset_peak() { peak_ = current(); }

 private:
  std::atomic<int64_t> current_ = 0;
  std::atomic<int64_t> peak_ = 0;
};

struct MemoryUse {
  /// Storages, what is derived from them, and the arena.
  Gauge allocated;
  /// Those, and the idle blocks that wait to be used again.
  Gauge reserved;

  /// Hears of each block as it is added, on the thread that adds it.
  std::atomic<void (*)(void* address, int64_t bytes)> listener = nullptr;

  /// A block that is freed has a negative size.
  void add(void* address, int64_t bytes) {
    allocated.add(bytes);
    reserved.add(bytes);
    if (const auto tell = listener.load(std::memory_order_relaxed)) tell(address, bytes);
  }
};

inline constinit MemoryUse memory_use;

/// Gives their pages back to the system, and not only to the C library.
void release_idle_blocks();

/// Guards the lists of blocks. Its holder takes no other lock.
inline constinit std::mutex block_mutex;

}  // namespace wick
