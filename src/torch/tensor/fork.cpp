#include "torch/tensor/fork.h"

#include <omp.h>
#include <pthread.h>

#include "device/fork.h"

namespace wick::bridge {

void prepare_for_forks() {
  hold_device_still_for_forks();
  // GNU OpenMP's child would wait for ever for a team that it did not inherit. With the team
  // dismissed, each side starts one when it next needs it.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

}  // namespace wick::bridge
