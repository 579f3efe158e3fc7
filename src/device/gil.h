// Python's global lock, in a process that has one.
#pragma once

namespace wick {

/// While it lives, this thread does not hold the GIL. PyTorch drops it for operators, but not for
/// such calls as `data_ptr()`. Whoever has the device lock may need the GIL, to free a borrowed
/// array for one, so no thread may keep the GIL while it waits for the device.
class GilRelease {
 public:
  GilRelease();
  /// At exit, Python unwinds a daemon thread that asks for the GIL.
  ~GilRelease() noexcept(false);
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

 private:
  void* thread_state_ = nullptr;
};

}  // namespace wick
