#include "runtime/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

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
// A block serves requests that are up to one part in this many smaller.
constexpr int64_t kSlackParts = 8;

struct Block {
  void* data;
  int64_t bytes;
};

bool serves(int64_t capacity, int64_t bytes) {
  return bytes <= capacity && capacity - bytes <= capacity / kSlackParts;
}

/// Advises the kernel on the pages of this size that lie wholly within the block.
void advise(Block block, int64_t page, int advice) {
  const auto address = std::bit_cast<int64_t>(block.data);
  const int64_t skipped = round_up(address, page) - address;
  if (const int64_t pages = (block.bytes - skipped) / page; pages > 0)
    madvise(static_cast<char*>(block.data) + skipped, pages * page, advice);
}

class Recycler {
 public:
  // Never destroyed: tensors may outlive every static object.
  static Recycler& instance() {
    static auto* recycler = new Recycler;
    return *recycler;
  }

  /// Null if none serves. The caller's new block then replaces one that is a little too small, or
  /// each new shape would leave idle blocks behind.
  Block take(int64_t bytes) {
    const std::lock_guard lock(block_mutex);
    auto found = std::ranges::find_if(idle_, [&](Block b) { return serves(b.bytes, bytes); });
    if (found == idle_.end())
      found = std::ranges::find_if(idle_, [&](Block b) { return serves(bytes, b.bytes); });
    if (found == idle_.end()) return {};
    const Block block = *found;
    idle_.erase(found);
    idle_bytes_ -= block.bytes;
    memory_use.reserved.add(-block.bytes);
    if (block.bytes >= bytes) return block;
    std::free(block.data);
    return {};
  }

  void give(void* data, int64_t bytes) {
    const std::lock_guard lock(block_mutex);
    idle_.push_front({data, bytes});
    idle_bytes_ += bytes;
    memory_use.reserved.add(bytes);
    shrink_to(kMostIdleBytes);
  }

  /// No trim reaches the top of another thread's heap, or the blocks of a preloaded allocator.
  void discard_all() {
    const std::lock_guard lock(block_mutex);
    for (const Block block : idle_) advise(block, sysconf(_SC_PAGESIZE), MADV_DONTNEED);
    shrink_to(0);
  }

 private:
  /// Call it under the lock.
  void shrink_to(int64_t bytes) {
    for (; idle_bytes_ > bytes; idle_.pop_back()) {
      idle_bytes_ -= idle_.back().bytes;
      memory_use.reserved.add(-idle_.back().bytes);
      std::free(idle_.back().data);
    }
  }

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
  // Aligning the block itself to a huge page would leave gaps as large as a layer's weights.
  advise({data, bytes}, kHugePage, MADV_HUGEPAGE);
  return data;
}

}  // namespace

Memory allocate(int64_t bytes) {
  Block block = bytes < kSmallestRecycled ? Block{} : Recycler::instance().take(bytes);
  if (block.data == nullptr) block = {allocate_fresh(bytes), bytes};
  memory_use.add(block.data, bytes);
  return {block.data, [bytes, capacity = block.bytes](void* data) {
            memory_use.add(data, -bytes);
            capacity < kSmallestRecycled ? std::free(data)
                                         : Recycler::instance().give(data, capacity);
          }};
}

void require_room(int64_t bytes) {
  // Asking takes two system calls, which only a program with this much to write does not notice.
  constexpr int64_t kLeastWorthAsking = int64_t{16} << 20;
  if (bytes < kLeastWorthAsking) return;
  void* volatile block = std::malloc(bytes);
  if (block == nullptr) fail("out of memory: could not allocate ", bytes, " bytes");
  std::free(block);
}

void release_idle_blocks() {
  Recycler::instance().discard_all();
  // Small tensors, and those that PyTorch's kernels made, went straight back to the C library.
  malloc_trim(0);
}

}  // namespace wick
