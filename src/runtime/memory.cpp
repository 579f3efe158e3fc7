#include "runtime/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>

#include "runtime/memory_use.h"
#include "support/error.h"
#include "support/words.h"

namespace wick {
namespace {

// The C library returns blocks from about this size to the kernel.
constexpr int64_t kSmallestRecycled = int64_t{128} << 10;
// What idle blocks may hold back from the rest of the process.
constexpr int64_t kMostIdleBytes = int64_t{512} << 20;
constexpr int64_t kHugePage = int64_t{2} << 20;

class Recycler {
 public:
  // Never destroyed: tensors may outlive every static object.
  static Recycler& instance() {
    static auto* recycler = new Recycler;
    return *recycler;
  }

  void* take(int64_t bytes) {
    const std::lock_guard lock(block_mutex);
    const auto found = std::find_if(idle_.begin(), idle_.end(),
                                    [&](const Block& block) { return block.bytes == bytes; });
    if (found == idle_.end()) return nullptr;
    void* data = found->data;
    idle_bytes_ -= bytes;
    idle_.erase(found);
    return data;
  }

  void give(void* data, int64_t bytes) {
    const std::lock_guard lock(block_mutex);
    idle_.push_front({data, bytes});
    idle_bytes_ += bytes;
    shrink_to(kMostIdleBytes);
  }

  /// Call it under the lock.
  void shrink_to(int64_t bytes) {
    for (; idle_bytes_ > bytes; idle_.pop_back()) {
      idle_bytes_ -= idle_.back().bytes;
      memory_use.reserved.add(-idle_.back().bytes);
      std::free(idle_.back().data);
    }
  }

 private:
  struct Block {
    void* data;
    int64_t bytes;
  };

  std::deque<Block> idle_;  // The most recently used, and so the likeliest to be cached, first.
  int64_t idle_bytes_ = 0;
};

void* try_allocating(int64_t bytes) {
  // An aligned request asks for slack, and so never fits the gap that a tensor of its size has
  // left, as each does when a model moves to the device. That gap is aligned already.
  if (bytes >= kSmallestRecycled) {
    void* data = std::malloc(bytes);
    if (std::bit_cast<int64_t>(data) % kAlignment == 0) return data;
    std::free(data);
  }
  void* data = nullptr;
  return posix_memalign(&data, kAlignment, std::max<int64_t>(bytes, 1)) == 0 ? data : nullptr;
}

void* allocate_fresh(int64_t bytes) {
  void* data = try_allocating(bytes);
  if (data == nullptr) {
    release_idle_blocks();
    data = try_allocating(bytes);
  }
  if (data == nullptr) fail("out of memory: could not allocate ", bytes, " bytes");
  memory_use.reserved.add(bytes);
  // Aligning the block itself to a huge page would leave gaps as large as a layer's weights.
  const auto address = std::bit_cast<int64_t>(data);
  const int64_t skipped = round_up(address, kHugePage) - address;
  if (const int64_t pages = (bytes - skipped) / kHugePage; pages > 0) {
    madvise(static_cast<char*>(data) + skipped, pages * kHugePage, MADV_HUGEPAGE);
  }
  return data;
}

}  // namespace

Memory allocate(int64_t bytes) {
  void* data = bytes < kSmallestRecycled ? nullptr : Recycler::instance().take(bytes);
  if (data == nullptr) data = allocate_fresh(bytes);
  memory_use.allocated.add(bytes);
  return {data, [bytes](void* block) {
            memory_use.allocated.add(-bytes);
            if (bytes >= kSmallestRecycled) return Recycler::instance().give(block, bytes);
            memory_use.reserved.add(-bytes);
            std::free(block);
          }};
}

void release_idle_blocks() {
  const std::lock_guard lock(block_mutex);
  Recycler::instance().shrink_to(0);
}

}  // namespace wick
