#include "loader/header.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace wick::format {

uint64_t checksum(const void* data, uint64_t bytes) { return XXH3_64bits(data, bytes); }

}  // namespace wick::format
