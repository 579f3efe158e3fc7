// The time of each kernel, gathered while a profile is active.
#pragma once

#include <chrono>
#include <map>

#include "cpu/plan/plan.h"

namespace wick {

/// Use it under the device lock.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Totals {
    std::vector<std::string_view> operators;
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

/// The operators whose work a kernel does.
std::vector<std::string_view> origins_of(const Step& step);
/// A kernel's domain, and then the depth of its sums.
Words extents_to_show(const Step& step, const Words& replay);
/// The bytes that a kernel reads and writes, if it touches each only once.
int64_t traffic_of(const Step& step, const Schedule& schedule, const Words& replay);

}  // namespace wick
