// What a diagnostic tool is told while it is on.
#pragma once

#include <utility>

#include "device/recorder.h"
#include "device/turns.h"
#include "support/clock.h"
#include "support/error.h"
#include "torch/inspect/request.h"
#include "torch/inspect/site.h"

namespace wick {
struct Change;
}

namespace wick::bridge {

/// What is known of a Request.
struct Visit {
  Purpose purpose;
  std::string_view op;
  const Instruction* instruction;  // Of a library call.
  Visit* outer;
  Site site;
  int64_t settings;
  /// Whether it is a call to record that had to run at once, as a visit of its own.
  bool has_given_up = false;
  int executions = 0;
  /// The time of those.
  double waited_seconds = 0;
  int exceptions = std::uncaught_exceptions();
  Clock::time_point start = Clock::now();

  bool has_recorded() const { return purpose == Purpose::Record && !has_given_up; }
  bool runs_at_once() const { return purpose == Purpose::Fallback || purpose == Purpose::Draw; }
  /// As `metrics()` counts it. Whatever else runs on PyTorch's kernel is a library call.
  bool is_fallback() const;
  /// Why it runs on PyTorch's kernel.
  std::string reason() const;
  double own_seconds() const { return seconds_since(start) - waited_seconds; }
};

std::string reason_for_library_call(const Instruction& instruction);

/// One run of a trace.
struct Execution {
  const DeviceTrace& trace;
  /// Such as "host read" or "fallback of aten::nonzero".
  std::string cause;
  Site site;
  bool is_compiled_graph = false;
  // These are known once it has run.
  int64_t kernels = 0;
  double seconds = 0;
  bool has_failed = false;
};

/// Its functions are called under the device lock, for the work of all threads.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// Finding them takes some microseconds for each operator.
  virtual bool needs_sites() const { return false; }
  /// Executions then take turns, and none compiles in the background.
  virtual bool watches_executions() const { return true; }

  /// The visit has ended, and without an exception.
  virtual void served(const Visit&) {}
  virtual void will_run(const Execution&) {}
  /// Returns an error for the user, if it has one.
  virtual std::exception_ptr has_run(const Execution&) { return nullptr; }
  /// `change` is null if the program was known, and only its plan is new.
  virtual void compiled(const Compilation&, const Change* /*change*/) {}
};

// Call these under the device lock.

void attach(Watcher& watcher);
void detach(Watcher& watcher);

/// Where an instruction was recorded, if a watcher needed sites then. Else the site of the visit
/// that is under way.
Site site_of(const Trace& trace, int position);

bool are_executions_watched();
/// Wraps an execution for the watchers.
std::exception_ptr watch_execution(const DeviceTrace& trace, bool is_bound,
                                   const Observer::Execute& run);
void announce(const Compilation& compilation, const Change* change);
/// Whether a watcher is being called. What it runs itself is not the user's work.
bool is_in_watcher();

/// Calls `task` when this thread's outermost Request ends, outside the device lock.
void after_request(std::function<void()> task);

/// Makes the watcher behind one of the package's context managers. `active` holds it meanwhile.
template <typename Tool, typename... Arguments>
void switch_on(Tool*& active, const char* name, const Arguments&... arguments) {
  const SoleTurn turn;
  if (active != nullptr) fail(name, "() is in use already, and cannot be nested");
  active = new Tool(arguments...);
  attach(*active);
}

template <typename Tool>
std::unique_ptr<Tool> switch_off(Tool*& active, const char* name) {
  const SoleTurn turn;
  if (active == nullptr) fail(name, "() is not in use");
  detach(*active);
  return std::unique_ptr<Tool>(std::exchange(active, nullptr));
}

// The same, for a tool that is on for all threads. These take the lock themselves.

template <typename Tool, typename... Arguments>
void switch_on(UnderDeviceLock<Tool*>& active, const char* name, const Arguments&... arguments) {
  const DeviceLock lock = lock_device();
  switch_on(*active, name, arguments...);
}

template <typename Tool>
std::unique_ptr<Tool> switch_off(UnderDeviceLock<Tool*>& active, const char* name) {
  const DeviceLock lock = lock_device();
  return switch_off(*active, name);
}

}  // namespace wick::bridge
