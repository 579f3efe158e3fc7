#include "device/recorder.h"

#include <algorithm>
#include <list>
#include <utility>

#include "device/gil.h"
#include "device/interpreter.h"
#include "device/late_errors.h"
#include "device/metrics.h"
#include "device/observer.h"
#include "device/program_cache.h"
#include "support/error.h"

namespace wick {
namespace {

struct Device {
  ProgramCache programs{device_runner()};
  CompilePolicy policy;
};

constinit UnderDeviceLock<Device> device;
/// A recorder outlives its thread, as other threads may still read what it recorded.
constinit UnderDeviceLock<std::list<Recorder>> recorders;

class SettingsScope {
 public:
  SettingsScope(Host& host, int64_t settings)
      : host_(host), outer_(host.settings()), differs_(outer_ != settings) {
    if (differs_) host_.apply_settings(settings);
  }
  ~SettingsScope() {
    if (differs_) host_.apply_settings(outer_);
  }

 private:
  Host& host_;
  int64_t outer_;
  bool differs_;
};

thread_local Recorder* diverted = nullptr;

}  // namespace

Recorder& Recorder::current() {
  if (diverted != nullptr) return *diverted;
  const auto take = [] {
    const auto idle = std::find_if(recorders->begin(), recorders->end(),
                                   [](const Recorder& r) { return !r.is_taken_; });
    Recorder& recorder = idle != recorders->end() ? *idle : recorders->emplace_back();
    recorder.run();
    recorder.error_ = nullptr;
    recorder.is_taken_ = true;
    return &recorder;
  };
  const auto give_back = [](Recorder* recorder) {
    const DeviceLock lock = lock_device();
    recorder->is_taken_ = false;
  };
  thread_local const std::unique_ptr<Recorder, decltype(give_back)> mine(take());
  return *mine;
}

void Recorder::make_room(int64_t settings) {
  if (this == diverted) return;
  if (settings != settings_) {
    run();
    settings_ = settings;
  } else if (cuts_.is_due(trace_)) {
    cuts_.note_bound(trace_);
    run(true);
  }
  raise_error();
}

void Recorder::admit(Storage& storage, DType dtype, bool writes) {
  // Running a trace takes it off the list.
  for (int i = count(storage.uses()) - 1; i >= 0; --i) {
    const auto [recorder, number] = storage.uses()[i];
    const Slot& slot = recorder->trace_.slots()[number];
    if (recorder == this ? slot.dtype != dtype : writes || slot.is_written) recorder->run();
  }
  raise_error();
}

int Recorder::slot_of(const std::shared_ptr<Storage>& storage, DType dtype) {
  for (const auto [recorder, number] : storage->uses()) {
    if (recorder == this) return number;
  }
  return storage->uses().emplace_back(Storage::Use{this, trace_.add_slot(storage, dtype)}).number;
}

void Recorder::add_work(const Work& work, bool must_compile) {
  trace_.note_moment();
  work_.seconds += work.seconds;
  work_.product_seconds += work.product_seconds;
  must_compile_ |= must_compile;
}

void Recorder::flush() {
  run();
  raise_error();
}

void Recorder::check() {
  if (trace_.may_fail()) run();
  raise_error();
}

bool Recorder::may_write_at_once(Storage& storage) const {
  // Another thread may have run this one's work, and left its error here.
  return storage.uses().empty() && !storage.failure() &&
         !(storage.has_memory() && (trace_.may_fail() || error_));
}

bool Recorder::settle(Storage& storage, bool writes) {
  bool has_run = false;
  for (int i = count(storage.uses()) - 1; i >= 0; --i) {
    const auto [recorder, number] = storage.uses()[i];
    if (!writes && !recorder->trace_.slots()[number].is_written) continue;
    recorder->run(false, &storage);
    has_run = true;
  }
  if (has_run) current().raise_error();
  return has_run;
}

void Recorder::sync() {
  for (Recorder& recorder : *recorders) recorder.run();
  current().raise_error();
}

void Recorder::divert(Recorder* recorder) { diverted = recorder; }

DeviceTrace Recorder::take_trace() {
  leave_storages();
  return std::exchange(trace_, {});
}

void Recorder::leave_storages() {
  for (const auto& storage : trace_.storages())
    std::erase_if(storage->uses(), [&](const Storage::Use& use) { return use.recorder == this; });
}

void Recorder::raise_error() {
  if (!error_) return;
  ++late_errors;
  std::rethrow_exception(std::exchange(error_, nullptr));
}

std::exception_ptr Recorder::execute() {
  Runner& runner = device_runner();
  Host& host = runner.host();
  auto& [programs, policy] = *device;
  ++metrics().executions;
  if (!must_compile_ && !policy.favours(trace_, work_, programs.requests_for(trace_)))
    return interpret(trace_, host);
  const Executable* plan = nullptr;
  try {
    plan = &programs.plan_for(trace_, !must_compile_);
  } catch (...) {
    // The compiler's failure is reported, but costs the user no results.
    interpret(trace_, host);
    return std::current_exception();
  }
  // A program that fails has changed nothing, and eager's kernels know the error to raise.
  return runner.run(*plan, trace_) ? nullptr : interpret(trace_, host);
}

void Recorder::run(bool is_bound, const Storage* awaited) {
  if (this == diverted) fail("a trace that is being captured cannot run");
  const int slots = count(trace_.slots());
  bool is_needed = trace_.may_fail();
  for (int slot = 0; slot < slots && !is_needed; ++slot) is_needed = trace_.is_output(slot);
  const GilRelease running;
  std::exception_ptr error;
  bool is_abandoned = false;
  try {
    if (is_needed) {
      trace_.expect_updates();
      // After these two kinds of cut, the other results are mostly for the next program.
      trace_.note_layouts(is_bound || awaited != nullptr, awaited);
      const SettingsScope scope(device_runner().host(), settings_);
      error = observed(trace_, is_bound, [this] { return execute(); });
    }
  } catch (...) {
    error = std::current_exception();
    is_abandoned = true;
  }
  if (!error_) error_ = error;
  for (int slot = 0; slot < slots; ++slot) {
    if (!trace_.slots()[slot].is_written) continue;
    // Even one that existed may now be half written.
    if (is_abandoned) trace_.storage(slot).set_failure(error);
    trace_.storage(slot).mark_changed();
  }
  leave_storages();
  trace_.clear();
  cuts_.restart(is_bound);
  work_ = {};
  must_compile_ = false;
}

}  // namespace wick
