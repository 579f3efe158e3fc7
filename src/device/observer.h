// The one place where the device lets diagnostics look on.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <vector>
#include "backend/backend.h"
#include "device/device_trace.h"
#include "device/lock.h"

namespace wick {

/// Hears of the stages of one program, and then of its first plan.
class ProgramLog {
 public:
  virtual ~ProgramLog() = default;

  virtual void write(std::string_view stage, const std::string& contents) = 0;
  virtual void finish(const Trace& trace, const Executable& executable, const Words& replay) = 0;
};

/// The making of a plan, and perhaps of its program.
struct Compilation {
  const Trace& trace;
  /// By storage: whether something holds it.
  const std::vector<bool>& outputs;
  bool is_new_program;
  int64_t kernels_compiled;
  double seconds;
};

class Observer {
 public:
  using Execute = std::function<std::exception_ptr()>;

  virtual ~Observer() = default;

  /// Whether something wants to hear what each compile cost, and which call it held up.
  virtual bool follows_compiles() { return false; }
  /// Null unless something wants the stages of the program that is about to be compiled.
  virtual std::unique_ptr<ProgramLog> log_for(const Trace&) { return nullptr; }
  virtual void note(const Compilation&) {}
  /// Null unless something times the kernels of the program that this thread is about to run. What
  /// it gives is called without the lock.
  virtual KernelObserver* kernel_observer() { return nullptr; }
  /// Calls `run` once, and gives its error or one of its own. Only called while `is_watched`.
  virtual std::exception_ptr watch(const DeviceTrace&, bool /*is_bound*/, const Execute& run) {
    return run();
  }

  static inline std::atomic<bool> is_watched = false;
};

inline std::unique_ptr<Observer>& observer() {
  static constinit UnderDeviceLock<std::unique_ptr<Observer>> installed;
  if (!*installed) *installed = std::make_unique<Observer>();
  return *installed;
}

/// Wraps each execution of a trace. `is_bound` says that the trace was cut for its size.
template <typename Execute>
std::exception_ptr observed(const DeviceTrace& trace, bool is_bound, const Execute& run) {
  if (Observer::is_watched.load(std::memory_order_relaxed)) [[unlikely]]
    return observer()->watch(trace, is_bound, run);
  return run();
}

}  // namespace wick
