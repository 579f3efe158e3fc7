#include "loader/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "loader/failure.h"
#include "runtime/pool.h"

namespace wick::loader {
namespace {

using format::Encoding;

// No address space is larger, so sums of such sizes cannot overflow.
constexpr uint64_t kLargestTensor = uint64_t{1} << 48;
// Each thread that checks the data gets at least this much.
constexpr uint64_t kBytesPerThread = uint64_t{8} << 20;
constexpr flatbuffers::uoffset_t kDeepestTable = 16;

class Descriptor {
 public:
  // Opening a pipe must not wait for a writer.
  explicit Descriptor(const std::string& path)
      : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  const int number;
};

}  // namespace

template <typename... Parts>
void File::refuse(const Parts&... cause) const {
  throw Failure(WICK_BAD_FILE, path_, ' ', cause...);
}

File::File(const std::string& path) : path_(path) {
  map();
  check_description();
  check_data();
}

void File::map() {
  const auto require_system = [&](bool has_succeeded) {
    if (has_succeeded) return;
    throw Failure(errno == ENOMEM ? WICK_OUT_OF_MEMORY : WICK_SYSTEM_ERROR, "cannot open ", path_,
                  ": ", std::generic_category().message(errno));
  };
  const Descriptor file(path_);
  struct stat status {};
  require_system(file.number >= 0 && fstat(file.number, &status) == 0);
  if (!S_ISREG(status.st_mode)) refuse("is not a regular file");
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size == 0) refuse("is empty");
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  require_system(address != MAP_FAILED);
  mapping_ = {address, [size](void* mapped) { munmap(mapped, size); }};

  std::memcpy(static_cast<void*>(&header_), address, std::min<uint64_t>(size, sizeof header_));
  if (header_.magic != format::kMagic) refuse("is not a model from torch_wick.export");
  if (size < sizeof header_) refuse("is truncated: it has only ", size, " bytes");
  if (header_.version > format::kVersion) {
    refuse("has version ", header_.version, " of the format, and this release reads up to ",
           format::kVersion, ". It needs a later release of wick.");
  }
  if (size < header_.file_bytes)
    refuse("is truncated: it has ", size, " of its ", header_.file_bytes, " bytes");
  if (size > header_.file_bytes)
    refuse("is damaged: it has ", size, " bytes, and should have ", header_.file_bytes);
}

void File::check_description() {
  const uint64_t length = header_.description_bytes;
  if (header_.version == 0 || length >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header_.data_offset() > bytes())
    refuse("is damaged: its header is wrong");
  const auto* description = reinterpret_cast<const uint8_t*>(start()) + sizeof header_;
  if (format::checksum(description, length) != header_.description_checksum)
    refuse("is damaged: its code does not match its checksum");
  // Tables that are not shared take at least four bytes each.
  flatbuffers::Verifier verifier(description, length, kDeepestTable,
                                 static_cast<flatbuffers::uoffset_t>(length / 4));
  require_sound(format::VerifyModelBuffer(verifier), "its description has the wrong structure");
  model_ = format::GetModel(description);
  require_sound(std::bit_cast<uintptr_t>(list(model_->numbers()).Data()) % sizeof(int64_t) == 0 ||
                    list(model_->numbers()).size() == 0,
                "its numbers are not aligned");
}

void File::check_data() const {
  const auto& all = list(model_->stored());
  const uint64_t room = bytes() - header_.data_offset();
  uint64_t end = 0;
  for (const format::Stored* stored : all) {
    require_sound(stored->encoding() <= Encoding::MAX && stored->bytes() <= kLargestTensor &&
                      (stored->encoding() != Encoding::Nibbles || stored->bytes() % 2 == 0),
                  "a tensor has a wrong encoding or size");
    require_sound(
        stored->offset() >= end && stored->offset() <= room && stored->offset() % kAlignment == 0,
        "a tensor is out of its place");
    end = stored->offset() + encoded_bytes(stored->encoding(), stored->bytes());
    require_sound(end <= room, "a tensor reaches past the end");
  }
  Pool pool(static_cast<int>(std::clamp<uint64_t>(end / kBytesPerThread, 1, available_cores())));
  for_each_in_team(pool, count(all), [&](int number) {
    const std::span data = encoded(*all[number]);
    if (format::checksum(data.data(), data.size()) != all[number]->checksum())
      refuse("is damaged: a weight does not match its checksum");
    // It may only be read again to be packed, and must not count twice meanwhile.
    let_go(*all[number]);
  });
}

std::span<char> File::encoded(const format::Stored& stored) const {
  return {start() + header_.data_offset() + stored.offset(),
          encoded_bytes(stored.encoding(), stored.bytes())};
}

Memory File::contents(const format::Stored& stored) const {
  if (stored.encoding() == Encoding::Plain) return {mapping_, encoded(stored).data()};
  Memory elements = allocate(static_cast<int64_t>(stored.bytes()));
  decode(stored, elements.get());
  return elements;
}

void File::decode(const format::Stored& stored, void* elements) const {
  const std::span data = encoded(stored);
  if (stored.encoding() == Encoding::Zeros) std::memset(elements, 0, stored.bytes());
  if (stored.encoding() == Encoding::Plain) std::memcpy(elements, data.data(), data.size());
  if (stored.encoding() == Encoding::Nibbles) {
    for (auto* next = static_cast<int8_t*>(elements); const char pair : data) {
      *next++ = static_cast<int8_t>(static_cast<int8_t>(pair << 4) >> 4);
      *next++ = static_cast<int8_t>(static_cast<int8_t>(pair) >> 4);
    }
  }
  let_go(stored);
}

void File::let_go(const format::Stored& stored) const {
  // A read also maps the pages around it, so what lies before it goes too.
  constexpr int64_t kMappedAround = int64_t{64} << 10;
  const std::span data = encoded(stored);
  if (std::ssize(data) < kMappedAround) return;
  const int64_t first = (data.data() - start()) / kMappedAround * kMappedAround;
  madvise(start() + first, data.data() + data.size() - (start() + first), MADV_DONTNEED);
}

}  // namespace wick::loader
