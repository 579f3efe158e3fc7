#include "device/storage.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace wick {
namespace {

// A weight is packed once for each way that it is used, which is seldom more than two. The gradient
// of a strided convolution has a way for each phase, and Winograd's method keeps two things for
// each.
constexpr size_t kMostDerived = 16;

std::atomic<int64_t> last_version = 0;
std::atomic<int64_t> all_pinned_bytes = 0;

template <int kBytes>
void transpose_matrix(const char* from, char* to, int64_t rows, int64_t columns) {
  // A band of columns stays in the first cache while all its rows are written.
  constexpr int64_t kBand = 32;
  for (int64_t first = 0; first < columns; first += kBand) {
    const int64_t end = std::min(first + kBand, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < end; ++column)
        std::memcpy(to + (row * columns + column) * kBytes, from + (column * rows + row) * kBytes,
                    kBytes);
    }
  }
}

Memory in_eager_layout(const void* data, int64_t bytes, const Transposition& layout) {
  const auto [rows, columns, size] = layout;
  const auto transpose = size == 1   ? transpose_matrix<1>
                         : size == 2 ? transpose_matrix<2>
                         : size == 4 ? transpose_matrix<4>
                                     : transpose_matrix<8>;
  Memory memory = allocate(bytes);
  for (int64_t at = 0; at < bytes; at += rows * columns * size)
    transpose(static_cast<const char*>(data) + at, static_cast<char*>(memory.get()) + at, rows,
              columns);
  return memory;
}

Memory respaced(const void* data, int64_t bytes, Spacing from, int64_t pitch) {
  Memory memory = allocate(from.rows * pitch);
  for (int64_t row = 0; row < from.rows; ++row) {
    std::memcpy(static_cast<char*>(memory.get()) + row * pitch,
                static_cast<const char*>(data) + row * from.pitch, bytes / from.rows);
  }
  return memory;
}

}  // namespace

Storage::~Storage() { all_pinned_bytes -= pinned_bytes_; }

const Memory& Storage::memory() {
  if (failure_) std::rethrow_exception(failure_);
  if (!has_memory()) assign(allocate(bytes_));
  if (!is_on_host()) take_host_copy(Residence{.remote = remote_, .bytes = bytes_}.fetch());
  if (private_layout_) assign(in_eager_layout(memory_.get(), bytes_, *private_layout_));
  if (spacing_) assign(respaced(memory_.get(), bytes_, *spacing_, bytes_ / spacing_->rows));
  if (unpack_) {
    // The version stays, and with it all that has been derived.
    Memory plain = allocate(bytes_);
    std::exchange(unpack_, nullptr)(memory_.get(), plain.get());
    memory_ = std::move(plain);
  }
  return memory_;
}

const Memory& Storage::spaced_memory(Spacing spacing) {
  if (spacing_ == spacing) return memory_;
  if (!spacing_ || spacing_->rows != spacing.rows) memory();
  const Spacing present = spacing_.value_or(Spacing{spacing.rows, bytes_ / spacing.rows});
  assign(respaced(memory_.get(), bytes_, present, spacing.pitch));
  spacing_ = spacing;
  return memory_;
}

void Storage::continue_from(Storage& shorter) {
  assign(shorter.memory_);
  spacing_ = shorter.spacing_;
  shorter.assign(nullptr);
}

void Storage::keep_only(Memory packed, Unpack unpack) {
  // Memory that it does not own has no count at all.
  if (was_packed_ || memory_.use_count() != 1 || is_address_known_ || private_layout_ || spacing_)
    return;
  memory_ = std::move(packed);
  unpack_ = std::move(unpack);
  was_packed_ = true;
}

void Storage::assign(Memory memory, int64_t bytes) {
  memory_ = std::move(memory);
  remote_ = nullptr;
  is_stale_ = false;
  bytes_ = bytes;
  resident_bytes_ = memory_ ? bytes : 0;
  private_layout_.reset();
  spacing_.reset();
  unpack_ = nullptr;
  failure_ = nullptr;
  mark_changed();
}

Residence Storage::residence() {
  if (failure_ || !has_memory()) memory();
  const bool may_donate = remote_.use_count() <= 1;
  return {is_on_host() ? memory_ : nullptr, remote_, bytes_, 0, may_donate};
}

void Storage::take_host_copy(Memory memory) {
  if (may_drop_memory() || !memory_) {
    memory_ = std::move(memory);
  } else if (memory != memory_) {
    std::memcpy(memory_.get(), memory.get(), bytes_);
  }
  is_stale_ = false;
}

/// What has been uploaded is needed on the host no more, as a rule. What has been fetched is.
void Storage::keep_copies(Residence same) {
  const bool was_uploaded = same.remote && !remote_;
  if (same.remote) remote_ = std::move(same.remote);
  if (same.host && !is_on_host()) take_host_copy(std::move(same.host));
  same.host = nullptr;
  if (was_uploaded && may_drop_memory()) memory_ = nullptr;
}

void Storage::overwrite(Residence changed) {
  if (may_drop_memory()) memory_ = nullptr;
  is_stale_ = true;
  if (changed.host) take_host_copy(std::move(changed.host));
  remote_ = std::move(changed.remote);
  resident_bytes_ = bytes_;
  failure_ = nullptr;
  version_ = ++last_version;
}

void Storage::mark_changed() {
  if (remote_ && is_on_host()) remote_ = nullptr;
  version_ = ++last_version;
}

int64_t Storage::latest_version() { return last_version; }

Storage::Derived& Storage::derived(int64_t recipe, int64_t start) {
  const auto found = std::find_if(derived_.begin(), derived_.end(), [&](const Derived& entry) {
    return entry.recipe == recipe && entry.start == start;
  });
  if (found != derived_.end()) return *found;
  if (derived_.size() == kMostDerived) derived_.erase(derived_.begin());
  return derived_.emplace_back(Derived{recipe, start});
}

void Storage::release() {
  pinned_bytes_ = resident_bytes_;
  all_pinned_bytes += pinned_bytes_;
  is_held_ = false;
}

int64_t Storage::pinned_bytes() { return all_pinned_bytes; }

}  // namespace wick
