// The CPU back end: its passes, then a schedule, and for each set of extents a plan.
#pragma once

#include "backend/backend.h"
#include "cpu/model/target.h"
#include "cpu/plan/kernel_cache.h"

namespace wick {

class CpuBackend final : public Backend {
 public:
  /// The target need not be the host's, unless its plans are to run here.
  explicit CpuBackend(const Target& target, KeepKernels keep = KeepKernels::InMemory)
      : target_(target), kernels_(target.processor, keep) {}

  std::unique_ptr<Program> compile(Graph graph, const StorageFacts& storages, int threads,
                                   const StageLog& log) override;
  Memory allocate(int64_t bytes) override { return wick::allocate(bytes); }

 private:
  Target target_;
  KernelCache kernels_;
};

}  // namespace wick
