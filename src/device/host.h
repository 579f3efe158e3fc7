// What the core needs from the framework that embeds it.
#pragma once

#include <functional>
#include <vector>

#include "runtime/memory.h"
#include "trace/trace.h"

namespace wick {

class Host {
 public:
  virtual ~Host() = default;

  /// The framework's settings that bear on its kernels, as one word.
  virtual int64_t settings() const { return 0; }
  virtual void apply_settings(int64_t /*word*/) {}

  virtual int threads() const = 0;
  /// Calls `work` on every thread of the framework's pool at once. It must not throw.
  virtual void run_team(const std::function<void(int thread, int threads)>& work) = 0;

  /// Runs the instruction on the framework's own kernel, outside the team. Returns the memory of
  /// each result, laid out as the instruction says.
  virtual std::vector<Memory> call_library(const Instruction& instruction,
                                           const std::function<void*(int storage)>& address_of) = 0;
};

}  // namespace wick
