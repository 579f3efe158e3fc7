// The bytes behind a group of tensors. Laziness lives here, so views stay plain metadata.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <optional>
#include <vector>

#include "backend/remote.h"
#include "support/short_list.h"
#include "support/words.h"

namespace wick {

class Recorder;

/// The private layout. In eager's, the storage is a series of matrices, such as each image's
/// channels by its positions. In this one, each of them is transposed.
struct Transposition {
  int64_t rows, columns;  // In eager's layout.
  int element_bytes;
};

/// The layout of a storage that grows: equal rows, each with room after it.
struct Spacing {
  int64_t rows = 0;
  int64_t pitch = 0;  // In bytes.

  bool operator==(const Spacing&) const = default;
};

/// Except for `release`, use it under the device lock.
class Storage {
 public:
  /// A pending trace that reads or writes this storage, and its number there.
  struct Use {
    Recorder* recorder;
    int number;
  };

  /// Something computed from this storage and perhaps others, such as packed weights.
  struct Derived {
    int64_t recipe;
    int64_t start;   // Of the window that the recipe reads.
    Words versions;  // Of its sources, when it was computed.
    Memory memory;
    /// Whether a thread is computing it. Others wait for that one.
    bool is_under_way = false;
  };

  /// Without memory, its contents are undefined until it is written.
  explicit Storage(int64_t bytes, Memory memory = {}) : bytes_(bytes), memory_(std::move(memory)) {
    mark_changed();
    first_version_ = version_;
  }
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  int64_t bytes() const { return bytes_; }
  /// Here, or on the accelerator.
  bool has_memory() const { return memory_ || remote_; }
  /// In eager's layout. Allocates or fetches if need be. Throws the error that kept the storage
  /// from being computed, if any.
  const Memory& memory();
  void assign(Memory memory, int64_t bytes);
  void assign(Memory memory) { assign(std::move(memory), bytes_); }

  /// The accelerator's copy if the host has no current one, and else null.
  std::shared_ptr<Remote> remote_only() const { return is_on_host() ? nullptr : remote_; }
  /// For a run on the accelerator, which comes back with one of the next two. Throws as `memory`.
  Residence residence();
  void keep_copies(Residence same);
  void overwrite(Residence changed);
  /// Someone may hold on to the address of its memory, which must then stay.
  void note_address_known() { is_address_known_ = true; }

  /// Only programs see memory in the private layout. It lasts until someone else asks for it.
  const std::optional<Transposition>& private_layout() const { return private_layout_; }
  void set_private_layout(std::optional<Transposition> layout) { private_layout_ = layout; }
  const Memory& private_memory() const { return memory_; }

  /// This layout too lasts until someone asks for `memory`.
  const std::optional<Spacing>& spacing() const { return spacing_; }
  const Memory& spaced_memory(Spacing spacing);
  /// Takes the spaced memory of a storage that nothing holds, and whose rows begin its own.
  void continue_from(Storage& shorter);

  using Unpack = std::function<void(const void* packed, void* plain)>;
  /// Frees its memory for a packed form, until someone asks for `memory`. It declines if that has
  /// happened before, or if others see the memory.
  void keep_only(Memory packed, Unpack unpack);
  bool is_packed() const { return unpack_ != nullptr; }

  /// No two contents of any two storages have the same version.
  int64_t version() const { return version_; }
  /// If the host has a current copy, that is the one that has changed.
  void mark_changed();
  /// Versions only grow, so these two tell whether a storage was made after some moment.
  int64_t first_version() const { return first_version_; }
  static int64_t latest_version();

  const std::exception_ptr& failure() const { return failure_; }
  void set_failure(std::exception_ptr failure) { failure_ = std::move(failure); }

  /// The entry for a recipe, which is empty if it is new. It lasts until the next call.
  Derived& derived(int64_t recipe, int64_t start);
  void drop_derived() { derived_.clear(); }

  /// Whether any tensor still refers to it.
  bool is_held() const { return is_held_; }
  /// Called, from any thread, when the last tensor is gone.
  void release();
  /// The memory that only pending traces keep alive, in the whole process.
  static int64_t pinned_bytes();

  ShortList<Use>& uses() { return uses_; }
  /// The threads that wait to write it. A new reader lets them go first.
  int& waiting_writers() { return waiting_writers_; }

 private:
  bool is_on_host() const { return memory_ && !is_stale_; }
  bool may_drop_memory() const { return memory_.use_count() <= 1 && !is_address_known_; }
  void take_host_copy(Memory memory);

  int64_t bytes_;
  Memory memory_;
  std::shared_ptr<Remote> remote_;
  bool is_stale_ = false;  // Of `memory_`.
  bool is_address_known_ = false;
  std::optional<Transposition> private_layout_;
  std::optional<Spacing> spacing_;
  Unpack unpack_;  // If `memory_` is packed.
  bool was_packed_ = false;
  int64_t version_ = 0;
  int64_t first_version_ = 0;
  std::exception_ptr failure_;
  std::vector<Derived> derived_;
  ShortList<Use> uses_;
  int waiting_writers_ = 0;
  std::atomic<bool> is_held_ = true;
  std::atomic<int64_t> resident_bytes_ = memory_ ? bytes_ : 0;
  int64_t pinned_bytes_ = 0;
};

}  // namespace wick
