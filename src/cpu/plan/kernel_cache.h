// Machine code by key, which every program of a back end shares.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include <map>
#include "cpu/kernels/launch.h"
#include "jit/processor.h"
#include "runtime/kernel.h"
#include "runtime/team.h"
#include "support/disk_cache.h"
#include "support/lru.h"

namespace wick {

/// It is in the cache from its first request on, and gets its code later.
struct CompiledKernel : MachineCode {
  /// Never reused in a process, so it stands for the kernel's whole key.
  int64_t serial = 0;
  std::atomic<bool> is_loaded = false;
  /// Of two threads that need it, the second waits here for the first.
  std::mutex loading;
};

/// On disk, kernels are also shared with other processes, through the user's cache folder.
enum class KeepKernels : uint8_t { InMemory, OnDisk };

/// Threads may use it at once.
class KernelCache {
 public:
  KernelCache(const jit::Processor& processor, KeepKernels keep);

  /// A serial for a description of work that is made of serials.
  int64_t serial_of(Words description);

 private:
  friend class KernelBatch;

  std::shared_ptr<CompiledKernel> entry_for(const Words& key);
  /// Opened by the first kernel that is missing, so that importing wick touches no file.
  DiskCache* disk();

  const jit::Processor processor_;
  const KeepKernels keep_;
  std::mutex mutex_;
  Lru<std::shared_ptr<CompiledKernel>> kernels_;
  Lru<int64_t> serials_;
  std::unique_ptr<DiskCache> disk_;
  std::string disk_prefix_;  // Of every key there.
};

/// Collects the kernels of one plan, so that the missing ones can be compiled side by side.
class KernelBatch {
 public:
  explicit KernelBatch(KernelCache& cache) : cache_(&cache) {}

  /// The code is there once `compile` has returned.
  std::shared_ptr<const CompiledKernel> request(kernels::Launch& launch, const std::string& name);
  int missing() const { return count(missing_); }
  /// Returns how many were not on disk, and not compiled by another thread meanwhile.
  int64_t compile(Team& team) const;

 private:
  struct Missing {
    std::shared_ptr<CompiledKernel> kernel;
    std::function<loops::Kernel()> generate;
    Words key;
    std::string name_for_perf;
  };

  /// Returns whether it had to be compiled.
  bool load(const Missing& missing, DiskCache* disk) const;

  KernelCache* cache_;
  std::map<int64_t, Missing> missing_;  // By serial.
};

}  // namespace wick
