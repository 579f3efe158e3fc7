// wick for C++ programs that use libtorch.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#pragma GCC visibility push(default)

namespace wick {

/// Makes `torch::Device("wick")` work. Call it before the process's first backward pass. Calling it
/// again does nothing.
void register_device();

/// Chooses where the device computes: "cpu", "xla-cpu", "cuda", "xpu", "rocm", or the path of a
/// PJRT plug-in. It throws if that is missing, or if a tensor exists on another target.
void set_target(const std::string& name);

/// Runs this thread's pending work. Call it after each optimizer step, so that every step is the
/// same program.
void end_step();

/// Runs everything that is pending, on all threads. Only timing code needs this.
void synchronize();

/// Sets "numerics", "compile" or "convolution" for the process. An unknown key or value throws, and
/// names the valid ones.
void set_option(const std::string& key, const std::string& value);

struct Counters {
  int64_t executions = 0;
  int64_t compiles = 0;
  int64_t kernel_launches = 0;
  /// By operator.
  std::map<std::string, int64_t> library_calls;
  std::map<std::string, int64_t> fallbacks;
  /// Between the host and an accelerator.
  int64_t transferred_bytes = 0;
};

/// What the device has done so far.
Counters counters();

}  // namespace wick

#pragma GCC visibility pop
