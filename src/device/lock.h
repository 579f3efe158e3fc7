// The one lock of the device, which guards storages, traces, caches and metrics.
#pragma once

#include <mutex>

namespace wick {

/// Recursive. Unlike a standard one it does not know its owner by a thread id, so the child of a
/// `fork` can release it.
class DeviceMutex {
 public:
  static void lock();
  static bool try_lock();
  static void unlock();
  /// Throws unless this thread holds it.
  static void require();
};

using DeviceLock = std::unique_lock<DeviceMutex>;
/// It does not keep Python's lock while it waits.
DeviceLock lock_device();

/// The type of every static object that relies on the lock. Each use checks that it is held. The
/// state is made at its first use, and never destroyed, as tensors may outlive every static object.
template <typename State>
class UnderDeviceLock {
 public:
  State& operator*() {
    DeviceMutex::require();
    if (state_ == nullptr) state_ = new State();
    return *state_;
  }
  State* operator->() { return &**this; }

 private:
  State* state_ = nullptr;
};

}  // namespace wick
