// What the device needs from the framework that embeds it: its threads, and its own kernels.
#pragma once

#include <functional>
#include <vector>

#include "runtime/memory.h"
#include "runtime/team.h"
#include "trace/trace.h"

namespace wick {

class Host : public Team {
 public:
  /// Those that all callers share.
  virtual int cores() const { return threads(); }

  /// The framework's settings that bear on its kernels, as one word.
  virtual int64_t settings() const { return 0; }
  virtual void apply_settings(int64_t /*word*/) {}
  /// Whether the user wants the same bits from each run of a script, whatever its timing.
  virtual bool is_deterministic() const { return false; }

  /// Runs the instruction on the framework's own kernel, outside the team. Returns the memory of
  /// each result, laid out as the instruction says.
  virtual std::vector<Memory> call_library(const Instruction& instruction,
                                           const std::function<void*(int storage)>& address_of) = 0;
};

}  // namespace wick
