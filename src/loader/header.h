// The fixed start of a .wick file, and the rules that its writer and its reader share.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "loader/format_generated.h"
#include "support/words.h"

namespace wick::format {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic = {'\x89', 'w', 'i', 'c', 'k', '\r', '\n', '\x1a'};
inline constexpr uint64_t kVersion = 1;
inline constexpr uint64_t kPageBytes = 4096;

/// The description follows it, and then, from the next page on, the data.
struct Header {
  // These two stay in every version.
  std::array<char, 8> magic = kMagic;
  uint64_t version = kVersion;
  uint64_t file_bytes = 0;
  uint64_t description_bytes = 0;
  uint64_t description_checksum = 0;

  uint64_t data_offset() const { return round_up(sizeof(Header) + description_bytes, kPageBytes); }
};

inline uint64_t encoded_bytes(Encoding encoding, uint64_t bytes) {
  return encoding == Encoding::Zeros ? 0 : encoding == Encoding::Nibbles ? bytes / 2 : bytes;
}

uint64_t checksum(const void* data, uint64_t bytes);

}  // namespace wick::format
