#include "runtime/shared_arena.h"

#include <cstdlib>

#include "runtime/memory.h"
#include "runtime/memory_use.h"
#include "support/error.h"

namespace wick {
namespace {

// Asking takes two system calls, which only a program with this much to write does not notice.
constexpr int64_t kLeastWorthAsking = int64_t{16} << 20;

struct Arena {
  Memory memory;
  int64_t bytes = -1;
};

// Never destroyed: a daemon thread may be running a program at exit.
Arena& arena() {
  static auto* instance = new Arena;
  return *instance;
}

}  // namespace

char* shared_arena(int64_t bytes) {
  if (bytes > arena().bytes) {
    arena() = {};
    arena() = {allocate(bytes), bytes};
  }
  return static_cast<char*>(arena().memory.get());
}

void require_room(int64_t bytes) {
  if (bytes < kLeastWorthAsking) return;
  void* volatile block = std::malloc(bytes);
  if (block == nullptr) fail("out of memory: could not allocate ", bytes, " bytes");
  std::free(block);
}

void release_spare_memory() {
  arena() = {};
  release_idle_blocks();
}

}  // namespace wick
