#include "torch/tensor/fork.h"

#include <omp.h>
#include <pthread.h>

#include "device/lock.h"
#include "runtime/memory_use.h"

namespace wick::bridge {
namespace {

void before_fork() {
  // GNU OpenMP's child would wait for ever for a team that it did not inherit. With the team
  // dismissed, each side starts one when it next needs it.
  omp_pause_resource_all(omp_pause_soft);
  lock_device().release();
  block_mutex.lock();
}

void after_fork() {
  block_mutex.unlock();
  DeviceMutex::unlock();
}

}  // namespace

void prepare_for_forks() { pthread_atfork(before_fork, after_fork, after_fork); }

}  // namespace wick::bridge
