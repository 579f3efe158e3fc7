// The time of each kernel, gathered while a profile is active.
#pragma once

#include <map>
#include <span>

#include "cpu/model/peaks.h"
#include "runtime/kernel.h"
#include "support/clock.h"

namespace wick {

class Profile {
 public:
  struct Totals {
    std::vector<std::string> operators;
    int64_t calls = 0;
    double seconds = 0;
    double operations = 0;
    double least_operations = 0;
    /// By the nearest level that could have held them.
    ByLevel bytes{};

    /// The time that its arithmetic alone takes at the peak, and that its bytes alone do.
    double arithmetic_floor(const Peaks& peaks) const {
      return least_operations / peaks.operations;
    }
    double memory_floor(const Peaks& peaks) const;
  };
  /// By a kernel's name and its extents.
  using Kernels = std::map<std::pair<std::string, Words>, Totals>;
  using Start = std::pair<const KernelCall*, Clock::time_point>;

  /// Adds the kernels of one phase, each of which ran until the next one's start.
  void add(std::span<const Start> starts, Clock::time_point end, const Target& target, int threads);
  const Kernels& kernels() const { return kernels_; }

 private:
  Kernels kernels_;
};

}  // namespace wick
