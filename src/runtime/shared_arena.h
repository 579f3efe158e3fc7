// The memory of the running program's temporaries. Use it under the device lock.
#pragma once

#include <cstdint>

namespace wick {

/// One program runs at a time, so one arena serves all threads. It grows to the largest request.
char* shared_arena(int64_t bytes);

/// Throws if the system would now refuse so many bytes. It touches none of them.
void require_room(int64_t bytes);

/// Gives the arena and all idle blocks back to the system. No program may be running.
void release_spare_memory();

}  // namespace wick
