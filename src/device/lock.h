// The one lock of the device, which guards storages, traces, caches and metrics. It is held for
// bookkeeping alone. Whatever computes, compiles or waits lets go of it meanwhile.
#pragma once

#include <functional>
#include <mutex>

#include "device/gil.h"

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

/// Lets go of the lock, however deeply it is held, and of Python's, for as long as it lives. What
/// the callers have seen of the device's state may be out of date afterwards.
class DeviceUnlock {
 public:
  DeviceUnlock();
  ~DeviceUnlock() noexcept(false);
  DeviceUnlock(const DeviceUnlock&) = delete;
  DeviceUnlock& operator=(const DeviceUnlock&) = delete;

 private:
  GilRelease without_gil_;
  int depth_;
};

/// Lets go in the same way until the condition holds, which is tested under the lock.
void wait_until(const std::function<bool()>& holds);
/// Call it under the lock, after a change that may end such a wait.
void announce_change();
/// For the child of a `fork`, which has none of the threads that were waiting.
void forget_waiters();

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
