// Machine code by key, shared by every program.
#pragma once

#include <memory>
#include <vector>

#include "cpu/kernels/generators.h"
#include "device/host.h"
#include "jit/jit.h"

namespace wick {

struct CompiledKernel {
  jit::MachineCode code;
  /// Never reused, so it stands for the kernel's whole key.
  int64_t serial = 0;
};

/// From now on, kernels are also shared with other processes, through the user's cache folder.
void keep_kernels_on_disk();

/// Collects the kernels of one plan, so that the missing ones can be compiled side by side.
class KernelBatch {
 public:
  /// The code is there once `compile` has returned.
  std::shared_ptr<const CompiledKernel> request(kernels::Launch& launch, const Step& step);
  void compile(Host& host);

 private:
  struct Missing {
    std::shared_ptr<CompiledKernel> kernel;
    std::function<loops::Kernel()> generate;
    Words key;
    std::string name_for_perf;
  };

  std::unordered_map<Words, Missing, WordsHash> missing_;
};

}  // namespace wick
