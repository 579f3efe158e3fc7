// The time of each kernel, gathered while a profile is active.
#pragma once

#include <map>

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
    double bytes = 0;
  };
  /// By a kernel's name and its extents.
  using Kernels = std::map<std::pair<std::string, Words>, Totals>;

  void add(const KernelCall& call, Clock::duration time);
  const Kernels& kernels() const { return kernels_; }

 private:
  Kernels kernels_;
};

}  // namespace wick
