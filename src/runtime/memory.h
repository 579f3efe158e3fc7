// Host memory for storages and arenas.
#pragma once

#include <cstdint>
#include <memory>

namespace wick {

using Memory = std::shared_ptr<void>;

inline constexpr int64_t kAlignment = 64;

/// The same memory, from that many bytes in.
inline Memory advanced(Memory memory, int64_t bytes) {
  char* const start = static_cast<char*>(memory.get()) + bytes;
  return {std::move(memory), start};
}

/// Uninitialised and never null. Large blocks are recycled, as fresh pages cost a fault each.
Memory allocate(int64_t bytes);

/// Throws if the system would now refuse so many bytes. It touches none of them.
void require_room(int64_t bytes);

}  // namespace wick
