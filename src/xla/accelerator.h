// A device, and the modules that have been compiled for it.
#pragma once

#include <map>
#include <unordered_map>

#include "support/disk_cache.h"
#include "xla/pjrt/client.h"

namespace wick::xla {

/// A module, which is compiled once for all the programs that have it.
class Kernel {
 public:
  explicit Kernel(Module module) : module_(std::move(module)) {}

  const Module& module() const { return module_; }
  bool is_loaded() const { return is_loaded_; }

 private:
  friend class Accelerator;

  const Module module_;
  std::mutex mutex_;
  Loaded executable_;
  std::atomic<bool> is_loaded_ = false;
  std::atomic<bool> has_run_ = false;
};

using KernelPointer = std::shared_ptr<Kernel>;

struct Settings {
  std::string plugin;
  /// The name of the host's processor, which a CPU plug-in compiles for.
  std::string processor;
  // Folders. Either may be empty.
  std::string cache;
  std::string specimens;
};

/// Threads may use it at once.
class Accelerator {
 public:
  explicit Accelerator(const Settings& settings);

  Client& client() { return client_; }

  KernelPointer kernel_for(Module module);
  /// Returns whether it had to be compiled, as no cache had it.
  bool load(Kernel& kernel);
  /// As `Client::launch`, for a kernel that is loaded.
  std::vector<BufferPointer> launch(Kernel& kernel, const std::vector<BufferPointer>& arguments,
                                    std::span<const int64_t> kept);

  // The start is an argument, so a loop over the rows of a tensor compiles these once.
  BufferPointer read_window(const BufferPointer& whole, int64_t start, int64_t length);
  BufferPointer write_window(const BufferPointer& whole, int64_t start, const BufferPointer& part,
                             bool may_donate);

 private:
  Loaded from_disk(const std::string& key) const;
  void to_disk(const std::string& key, const Loaded& executable);
  void write_specimen(const Kernel& kernel, const std::vector<BufferPointer>& arguments);
  BufferPointer run_mover(Module module, const std::vector<BufferPointer>& arguments,
                          std::span<const int64_t> kept);

  Client client_;
  std::string specimens_;
  /// All that an executable depends on, apart from its module.
  std::string identity_;
  std::unique_ptr<DiskCache> disk_;
  std::atomic<int> specimens_written_ = 0;

  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Kernel>> kernels_;  // By text.
  size_t kernels_after_pruning_ = 0;
  /// The latest that have moved windows, which no program keeps alive.
  std::deque<KernelPointer> movers_;
};

}  // namespace wick::xla
