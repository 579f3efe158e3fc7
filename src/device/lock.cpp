#include "device/lock.h"

#include "device/gil.h"
#include "support/error.h"

namespace wick {
namespace {

constinit std::mutex mutex;
constinit thread_local int depth = 0;

}  // namespace

void DeviceMutex::lock() {
  if (depth == 0) mutex.lock();
  ++depth;
}

bool DeviceMutex::try_lock() {
  if (depth == 0 && !mutex.try_lock()) return false;
  ++depth;
  return true;
}

void DeviceMutex::unlock() {
  if (--depth == 0) mutex.unlock();
}

void DeviceMutex::require() {
  if (depth == 0) fail("the device's state was used without its lock, which is a fault in wick");
}

DeviceLock lock_device() {
  static constinit DeviceMutex device_mutex;
  DeviceLock lock(device_mutex, std::try_to_lock);
  if (!lock) {
    const GilRelease waiting;
    lock.lock();
  }
  return lock;
}

}  // namespace wick
