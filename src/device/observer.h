// The one place where the runtime lets diagnostics look on.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <vector>

namespace wick {

class Trace;
struct KernelCall;

/// It is called on the thread that runs the program, within the team, and must not throw.
class KernelObserver {
 public:
  virtual ~KernelObserver() = default;

  /// The kernel before it, if any, has ended.
  virtual void start(const KernelCall& call) = 0;
  /// The last kernel of a phase has ended.
  virtual void stop() = 0;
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

/// Use it under the device lock.
class Observer {
 public:
  using Run = std::function<std::exception_ptr()>;

  virtual ~Observer() = default;

  virtual void note(const Compilation&) {}
  /// Null unless something times the kernels of the program that is about to run.
  virtual KernelObserver* kernel_observer() { return nullptr; }
  /// Calls `run` once, and gives its error or one of its own. Only called while `is_watched`.
  virtual std::exception_ptr watch(const Trace&, bool /*is_bound*/, const Run& run) {
    return run();
  }

  static inline std::atomic<bool> is_watched = false;
};

inline Observer*& observer() {
  static auto* installed = new Observer;
  return installed;
}

/// Wraps each execution of a trace. `is_bound` says that the trace was cut for its size.
template <typename Run>
std::exception_ptr observed(const Trace& trace, bool is_bound, const Run& run) {
  if (Observer::is_watched.load(std::memory_order_relaxed)) [[unlikely]]
    return observer()->watch(trace, is_bound, run);
  return run();
}

}  // namespace wick
