#include "torch/tensor/fork.h"

#include <omp.h>
#include <pthread.h>

#include "device/recorder.h"
#include "runtime/memory_use.h"

namespace wick::bridge {
namespace {

DeviceLock::mutex_type* device_mutex = nullptr;

void before_fork() {
  // GNU OpenMP's child would wait for ever for a team that it did not inherit. With the team
  // dismissed, each side starts one when it next needs it.
  omp_pause_resource_all(omp_pause_soft);
  device_mutex = lock_device().release();
  block_mutex.lock();
}

void in_parent() {
  block_mutex.unlock();
  device_mutex->unlock();
}

void in_child() {
  block_mutex.unlock();
  // A recursive mutex knows its owner by a thread id, and the child's is new.
  std::construct_at(device_mutex);
}

}  // namespace

void prepare_for_forks() { pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace wick::bridge
