// What `torch.profiler` asks of a device: its time and its allocations.
#pragma once

namespace wick::bridge {

void register_with_profiler();

/// The profiler counts its lifetime as the device's time, which recording an operator is not.
class DeviceWork {
 public:
  DeviceWork();
  ~DeviceWork();
  DeviceWork(const DeviceWork&) = delete;
  DeviceWork& operator=(const DeviceWork&) = delete;
};

}  // namespace wick::bridge
