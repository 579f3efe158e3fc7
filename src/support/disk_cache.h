// Bytes by key, in a folder that outlives the process and that other processes share.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace wick {

/// Threads may use it at once. No failure is an error: the first prints a warning, and ends
/// writing.
class DiskCache {
 public:
  /// Creates the folder if need be. A folder that another user could write to is left alone.
  DiskCache(std::string path, int64_t most_bytes);
  ~DiskCache();
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  /// Empty unless the entry is whole, and was stored under this very key.
  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view contents);

  struct Usage {
    int64_t entries = 0;
    int64_t bytes = 0;
  };

  bool is_open() const { return folder_ >= 0; }
  Usage usage() const;
  /// Removes every entry, and no other file.
  void clear() const { trim(0); }

 private:
  /// Negative, after a warning, if it cannot be used.
  int open_folder();
  /// Takes up a new folder if the old one has been deleted or moved.
  void follow_path();
  void trim(int64_t room) const;
  void give_up(std::string_view reason);

  std::string path_;
  int64_t most_bytes_;
  int folder_ = -1;  // A descriptor, so that the folder that was checked is the one that is used.
  std::atomic<bool> is_writable_ = true;
  std::atomic<int64_t> room_ = 0;  // What may be written before the next trim.
};

/// WICK_CACHE_DIR, or wick's folder in the user's cache folder. Empty if the user has none.
std::string user_cache_folder();
/// The part of it for accelerators, whose executables are far larger than kernels.
std::string executable_cache_folder();

}  // namespace wick
