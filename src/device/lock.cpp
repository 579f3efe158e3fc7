#include "device/lock.h"

#include <condition_variable>
#include <memory>
#include <utility>

#include "runtime/signal.h"
#include "support/error.h"

namespace wick {
namespace {

constinit std::mutex mutex;
constinit thread_local int depth = 0;
constinit UnderDeviceLock<std::condition_variable> changed;

/// Its holder is mostly done sooner than a thread could fall asleep.
void take_mutex() {
  constexpr int kTurns = 100;
  if (!spin_until([] { return mutex.try_lock(); }, kTurns)) mutex.lock();
}

}  // namespace

void DeviceMutex::lock() {
  if (depth == 0) take_mutex();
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

DeviceUnlock::DeviceUnlock() : depth_(depth) {
  DeviceMutex::require();
  depth = 0;
  mutex.unlock();
}

DeviceUnlock::~DeviceUnlock() noexcept(false) {
  take_mutex();
  depth = depth_;
}

void wait_until(const std::function<bool()>& holds) {
  if (holds()) return;
  const GilRelease waiting;
  std::unique_lock lock(mutex, std::adopt_lock);
  changed->wait(lock, holds);
  lock.release();
}

void announce_change() { changed->notify_all(); }

void forget_waiters() { std::construct_at(&*changed); }

}  // namespace wick
