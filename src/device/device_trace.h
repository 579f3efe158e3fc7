// A trace, and the storages that its slots stand for.
#pragma once

#include <memory>

#include "device/storage.h"
#include "trace/trace.h"

namespace wick {

/// Use it under the device lock.
class DeviceTrace : public Trace {
 public:
  DeviceTrace() = default;
  /// With a storage for each of its slots.
  DeviceTrace(Trace trace, std::vector<std::shared_ptr<Storage>> storages);

  const std::vector<std::shared_ptr<Storage>>& storages() const { return storages_; }
  Storage& storage(int slot) const { return *storages_[slot]; }
  /// Where the slot's window begins, in bytes.
  int64_t start_of(int slot) const { return slots()[slot].start * size_of(slots()[slot].dtype); }
  /// As `Storage::memory`, from there on.
  Memory memory_of(int slot) const { return advanced(storage(slot).memory(), start_of(slot)); }
  /// Of a slot that another continues.
  Spacing spacing_of(int slot) const;
  /// Whether it is written, and something is left to see that.
  bool is_output(int slot) const { return slots()[slot].is_written && storages_[slot]->is_held(); }
  /// The instructions that came before the storage was made. The host may fill it ahead of their
  /// running.
  int made_after(int slot) const { return made_after_[slot]; }

  /// The memory that it keeps alive, though no tensor does.
  int64_t pinned_bytes() const;

  int add_slot(std::shared_ptr<Storage> storage, DType dtype);
  /// Call it after each instruction.
  void note_moment() { moments_.push_back(Storage::latest_version()); }
  /// The last instruction is a concatenation. Its result is all of the longer slot, and has so many
  /// rows that each begin with one of the shorter slot's.
  void note_append(int shorter, int longer, int64_t rows) {
    appends_.push_back({shorter, longer, rows});
  }
  /// Ends the trace, with the layouts that its storages have now. Those that it makes may get the
  /// private one if `allows_private`, except for the `awaited` one.
  void close(bool allows_private, const Storage* awaited);
  void clear();

 private:
  struct Append {
    int shorter, longer;
    int64_t rows;
  };

  void grow_in_place(const Append& append);

  // By slot.
  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<int> made_after_;
  Words moments_;  // By instruction: the latest version of any storage when it was recorded.
  std::vector<Append> appends_;
};

}  // namespace wick
