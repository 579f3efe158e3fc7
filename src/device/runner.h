// Runs executables on the storages of a trace.
#pragma once

#include "backend/backend.h"
#include "device/device_trace.h"
#include "device/host.h"

namespace wick {

/// A run has three parts. It binds the ports to storages, computes, and delivers the results. Only
/// the first and the last touch the device's state. Use it under the device lock.
class Runner {
 public:
  Runner(Host& host, Backend& backend) : host_(host), backend_(backend), context_(host) {}

  Host& host() const { return host_; }
  Backend& backend() const { return backend_; }

  /// Returns false if it failed. Each storage is then as it was, or else holds the error. If it
  /// throws, any that the trace writes may be half written.
  [[nodiscard]] bool run(const Executable& executable, const DeviceTrace& trace);

  /// Gives the arena and all idle blocks back to the system.
  void release_spare_memory();

 private:
  class Frame;

  /// `result` is a recipe's fresh port.
  void bind(const Executable& executable, const DeviceTrace& trace, Buffers& buffers,
            const Memory& result = {});
  Outcome compute(const Executable& executable, const DeviceTrace& trace, Buffers& buffers);
  Memory kept(const Executable& recipe, const DeviceTrace& trace);

  Host& host_;
  Backend& backend_;
  Context context_;
  // These keep their capacity, so that a run allocates only its outputs.
  std::vector<Buffers> spare_buffers_;
  Words versions_;
};

/// Names the framework and the back end. Call it once, before anything is recorded.
void install_runner(Host& host, std::unique_ptr<Backend> backend);
/// The one that all threads share, and so one arena. Call it under the device lock.
Runner& device_runner();

}  // namespace wick
