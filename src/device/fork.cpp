#include "device/fork.h"

#include <pthread.h>

#include "device/background.h"
#include "device/head_start.h"
#include "device/lock.h"
#include "device/turns.h"
#include "runtime/memory_use.h"

namespace wick {
namespace {

void before_fork() {
  lock_device().release();
  Errand::pause();
  stop_background();
  HeadStart::stop();
  block_mutex.lock();
}

void after_fork() {
  block_mutex.unlock();
  Errand::resume();
  DeviceMutex::unlock();
}

void in_child() {
  forget_waiters();
  after_fork();
}

}  // namespace

void hold_device_still_for_forks() { pthread_atfork(before_fork, after_fork, in_child); }

}  // namespace wick
