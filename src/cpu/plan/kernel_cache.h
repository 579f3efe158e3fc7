// Machine code by key, which every program of a back end shares.
#pragma once

#include <memory>

#include "cpu/kernels/launch.h"
#include "jit/processor.h"
#include "runtime/kernel.h"
#include "runtime/team.h"
#include "support/disk_cache.h"
#include "support/lru.h"

namespace wick {

struct CompiledKernel : MachineCode {
  /// Never reused in a process, so it stands for the kernel's whole key.
  int64_t serial = 0;
};

/// On disk, kernels are also shared with other processes, through the user's cache folder.
enum class KeepKernels : uint8_t { InMemory, OnDisk };

class KernelCache {
 public:
  KernelCache(const jit::Processor& processor, KeepKernels keep);

  /// A serial for a description of work that is made of serials.
  int64_t serial_of(Words description);

 private:
  friend class KernelBatch;

  /// Opened by the first kernel that is missing, so that importing wick touches no file.
  DiskCache* disk();

  jit::Processor processor_;
  KeepKernels keep_;
  Lru<std::shared_ptr<const CompiledKernel>> kernels_;
  Lru<int64_t> serials_;
  std::unique_ptr<DiskCache> disk_;
  std::string disk_prefix_;  // Of every key there.
};

/// Collects the kernels of one plan, so that the missing ones can be compiled side by side.
class KernelBatch {
 public:
  explicit KernelBatch(KernelCache& cache) : cache_(cache) {}

  /// The code is there once `compile` has returned.
  std::shared_ptr<const CompiledKernel> request(kernels::Launch& launch, const std::string& name);
  /// Returns how many were not on disk either.
  int64_t compile(Team& team);

 private:
  struct Missing {
    std::shared_ptr<CompiledKernel> kernel;
    std::function<loops::Kernel()> generate;
    Words key;
    std::string name_for_perf;
  };

  KernelCache& cache_;
  std::unordered_map<Words, Missing, WordsHash> missing_;
};

}  // namespace wick
