#include "wick/wick.h"

#include <c10/core/DeviceType.h>

#include "backend/remote.h"
#include "device/metrics.h"
#include "device/options.h"
#include "device/recorder.h"
#include "support/error.h"
#include "torch/api/api.h"
#include "torch/tensor/target.h"

namespace wick {

void register_device() {
  static std::once_flag once;
  std::call_once(once, [] {
    const std::string taken = c10::get_privateuse1_backend();
    if (taken == "wick") return;  // Python has imported torch_wick.
    if (c10::is_privateuse1_backend_registered())
      fail("PyTorch has room for one extra device, and '", taken, "' has it");
    bridge::register_everything();
    c10::register_privateuse1_backend("wick");
  });
}

void set_target(const std::string& name) { bridge::set_target(name); }

void end_step() {
  const DeviceLock lock = lock_device();
  Recorder::current().flush();
}

void synchronize() {
  const DeviceLock lock = lock_device();
  Recorder::sync();
}

void set_option(const std::string& key, const std::string& value) {
  if (key == "numerics") return set_process_options({.numerics = parse_numerics(value)});
  if (key == "compile") return set_process_options({.compile = parse_compile_mode(value)});
  if (key == "convolution")
    return set_process_options({.convolution = parse_convolution_mode(value)});
  fail("unknown option '", key, "'; the options are numerics, compile, convolution");
}

Counters counters() {
  const DeviceLock lock = lock_device();
  const Metrics& now = metrics();
  return {now.executions,
          now.compiles,
          now.kernel_launches,
          {now.library_calls.begin(), now.library_calls.end()},
          {now.fallbacks.begin(), now.fallbacks.end()},
          transferred_bytes};
}

}  // namespace wick
