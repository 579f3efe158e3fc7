#include "device/gil.h"

#include <dlfcn.h>

namespace wick {
namespace {

using StateGetter = void*();

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// Found at run time, so that one library serves every Python release, and programs with none.
struct Python {
  StateGetter* own_state = find<StateGetter>("PyGILState_GetThisThreadState");
  StateGetter* running_state = find<StateGetter>("PyThreadState_GetUnchecked");
  StateGetter* running_state_before_3_13 = find<StateGetter>("_PyThreadState_UncheckedGet");
  StateGetter* release = find<StateGetter>("PyEval_SaveThread");
  void (*acquire)(void*) = find<void(void*)>("PyEval_RestoreThread");

  bool holds_gil() const {
    StateGetter* const getter =
        running_state != nullptr ? running_state : running_state_before_3_13;
    const void* running = getter != nullptr ? getter() : nullptr;
    return running != nullptr && running == own_state();
  }
};

const Python python;

}  // namespace

GilRelease::GilRelease() {
  if (python.holds_gil()) thread_state_ = python.release();
}

GilRelease::~GilRelease() noexcept(false) {
  if (thread_state_ != nullptr) python.acquire(thread_state_);
}

}  // namespace wick
