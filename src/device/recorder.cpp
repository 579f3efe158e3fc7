#include "device/recorder.h"

#include <algorithm>
#include <list>
#include <utility>

#include "device/gil.h"
#include "device/head_start.h"
#include "device/interpreter.h"
#include "device/late_errors.h"
#include "device/metrics.h"
#include "device/observer.h"
#include "device/program_cache.h"
#include "device/turns.h"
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

/// Some settings are the whole process's, so one thread at a time may change them.
class SettingsScope {
 public:
  SettingsScope(Host& host, int64_t settings) : host_(host) {
    if (host.settings() == settings) return;
    turn_.emplace();
    outer_ = host.settings();
    host.apply_settings(settings);
  }
  ~SettingsScope() {
    if (turn_) host_.apply_settings(outer_);
  }

 private:
  Host& host_;
  std::optional<SoleTurn> turn_;
  int64_t outer_ = 0;
};

/// Keeps new readers off the storages that a call is waiting to write. Serving threads would
/// otherwise never all be done with a weight.
class WaitingWriter {
 public:
  explicit WaitingWriter(std::span<const Recorder::Operand> operands) : operands_(operands) {
    add(1);
  }
  ~WaitingWriter() { add(-1); }
  WaitingWriter(const WaitingWriter&) = delete;
  WaitingWriter& operator=(const WaitingWriter&) = delete;

 private:
  void add(int writers) const {
    for (const Recorder::Operand& operand : operands_) {
      if (operand.is_written) operand.storage->waiting_writers() += writers;
    }
  }

  Errand errand_;
  std::span<const Recorder::Operand> operands_;
};

// After so many traces that had come before, a thread is taken to be in a loop.
constexpr int64_t kRepeatsInLoop = 3;

constinit thread_local Recorder* diverted = nullptr;
constinit thread_local int64_t executions = 0;

}  // namespace

Recorder::Recorder() : head_start_(std::make_unique<HeadStart>()) { cuts_.restart(false); }
Recorder::~Recorder() = default;

/// What an ended thread has left pending is not this one's to run.
Recorder& Recorder::take_idle() {
  const auto idle = std::ranges::find_if(*recorders, [](const Recorder& recorder) {
    return !recorder.is_taken_ && !recorder.is_running_ && !recorder.has_outputs();
  });
  Recorder& recorder = idle != recorders->end() ? *idle : recorders->emplace_back();
  recorder.start_afresh(false);
  recorder.error_ = nullptr;
  recorder.is_taken_ = true;
  return recorder;
}

Recorder& Recorder::current() {
  if (diverted != nullptr) return *diverted;
  const auto give_back = [](Recorder* recorder) {
    const DeviceLock lock = lock_device();
    if (!recorder->is_running_) recorder->head_start_->abandon();
    recorder->is_taken_ = false;
  };
  thread_local const std::unique_ptr<Recorder, decltype(give_back)> mine(&take_idle());
  return *mine;
}

Recorder* Recorder::in_the_way(const Operand& operand, const Recorder* user) {
  for (const auto [recorder, number] : operand.storage->uses()) {
    const Slot& slot = recorder->trace_.slots()[number];
    // A private layout is one reader's alone.
    if (recorder == user ? slot.dtype != operand.dtype
                         : operand.is_written || slot.is_written || slot.layout_at >= 0)
      return recorder;
  }
  return nullptr;
}

/// While one trace runs, other threads may put another in the way of any operand.
void Recorder::clear_the_way(std::span<const Operand> operands, Recorder* user) {
  std::optional<WaitingWriter> writer;
  const auto is_claimed = [](const Operand& operand) {
    return operand.storage->waiting_writers() > 0;
  };
  while (true) {
    Recorder* obstacle = user != nullptr && user->is_running_ ? user : nullptr;
    bool writes = false;
    bool yields = false;
    for (const Operand& operand : operands) {
      if (obstacle == nullptr) obstacle = in_the_way(operand, user);
      writes |= operand.is_written;
      yields |= is_claimed(operand);
    }
    // Writers do not yield, as two could each be waiting for the other.
    if (yields && !writes) {
      wait_until([&] { return std::ranges::none_of(operands, is_claimed); });
    } else if (obstacle == nullptr) {
      return;
    } else if (writes && !writer) {
      writer.emplace(operands);
    } else {
      obstacle->run(false, user == nullptr ? operands[0].storage : nullptr);
    }
  }
}

void Recorder::admit(std::span<const Operand> operands, int64_t settings) {
  if (this != diverted && (settings != settings_ || is_running_)) {
    run();
    settings_ = settings;
  } else if (this != diverted && cuts_.is_due(trace_)) {
    cuts_.note_bound(trace_);
    run(true);
  }
  raise_error();
  clear_the_way(operands, this);
  raise_error();
}

int Recorder::slot_of(const std::shared_ptr<Storage>& storage, DType dtype) {
  for (const auto [recorder, number] : storage->uses()) {
    if (recorder == this) return number;
  }
  const int number = trace_.add_slot(storage, dtype);
  storage->uses().push_back({this, number});
  return number;
}

void Recorder::add_work(const Work& work, bool must_compile) {
  trace_.note_moment();
  work_.seconds += work.seconds;
  work_.product_seconds += work.product_seconds;
  must_compile_ |= must_compile;
  head_start_->follow(trace_, settings_);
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
  return storage.uses().empty() && !storage.failure() && !storage.remote_only() &&
         !(storage.has_memory() && (trace_.may_fail() || error_));
}

void Recorder::settle(Storage& storage, bool writes) {
  const Operand operand{&storage, DType::U8, writes};
  while (true) {
    if (in_the_way(operand, nullptr) != nullptr) {
      clear_the_way({&operand, 1}, nullptr);
      current().raise_error();
    }
    // Fetching would wait for the accelerator too, but with the lock.
    const std::shared_ptr<Remote> remote = storage.remote_only();
    if (!remote || storage.failure() || remote->is_ready()) return;
    const DeviceUnlock waiting;
    remote->wait();
  }
}

void Recorder::sync() {
  for (Recorder& recorder : *recorders) recorder.run();
  if (RemoteBackend* accelerator = device_runner().accelerator()) {
    const DeviceUnlock waiting;
    accelerator->drain();
  }
  current().raise_error();
}

int64_t Recorder::own_executions() { return executions; }

void Recorder::divert(Recorder* recorder) { diverted = recorder; }

DeviceTrace Recorder::take_trace() {
  leave_storages();
  return std::exchange(trace_, {});
}

void Recorder::leave_storages() {
  for (const auto& storage : trace_.storages())
    storage->uses().erase_if([&](const Storage::Use& use) { return use.recorder == this; });
}

void Recorder::raise_error() {
  if (!error_) return;
  ++late_errors;
  std::rethrow_exception(std::exchange(error_, nullptr));
}

std::exception_ptr Recorder::execute() {
  auto& [programs, policy] = *device;
  ++metrics().executions;
  ++executions;
  std::shared_ptr<const Executable> plan;
  std::exception_ptr error;
  try {
    // The framework's kernels would have to fetch all that an accelerator holds.
    if (must_compile_ || has_accelerator()) {
      plan = programs.plan_for(trace_, {}).plan;
    } else {
      const auto [compiles, has_come_before] =
          policy.advise(trace_, work_, programs.requests_for(trace_));
      // A program's first steps are waited for anyway, and compile soonest on all the cores.
      const bool is_in_loop = has_come_before || repeats_ >= kRepeatsInLoop;
      repeats_ = has_come_before ? repeats_ + 1 : 0;
      // PyTorch's kernels would unpack such weights, and they would then be held twice for good.
      const bool may_defer =
          is_in_loop && std::ranges::none_of(trace_.storages(), &Storage::is_packed);
      if (compiles) plan = programs.plan_for(trace_, {true, may_defer, work_.seconds}).plan;
    }
  } catch (...) {
    // The compiler's failure is reported, but costs the user no results.
    error = std::current_exception();
  }
  // A program that fails has changed nothing, and eager's kernels know the error to raise.
  if (plan && head_start_->run(plan, trace_, settings_)) return nullptr;
  head_start_->abandon();
  const std::exception_ptr found = interpret(trace_, device_runner().host());
  if (plan && !found) programs.stop_assuming(trace_);
  return error ? error : found;
}

bool Recorder::has_outputs() const {
  for (int slot = 0; slot < count(trace_.slots()); ++slot) {
    if (trace_.is_output(slot)) return true;
  }
  return false;
}

void Recorder::run(bool is_bound, const Storage* awaited) {
  if (this == diverted) fail("a trace that is being captured cannot run");
  if (trace_.slots().empty() && trace_.size() == 0) return cuts_.restart(is_bound);
  const GilRelease running;
  const Errand errand;
  if (is_running_) return wait_until([this, run = runs_] { return runs_ != run; });
  is_running_ = true;
  std::exception_ptr error;
  bool is_abandoned = false;
  try {
    if (trace_.may_fail() || has_outputs()) {
      // After these two kinds of cut, the other results are mostly for the next program.
      trace_.close(is_bound || awaited != nullptr, awaited);
      const SettingsScope scope(device_runner().host(), settings_);
      error = observed(trace_, is_bound, [this] { return execute(); });
    }
  } catch (...) {
    error = std::current_exception();
    is_abandoned = true;
  }
  if (!error_) error_ = error;
  for (int slot = 0; slot < count(trace_.slots()); ++slot) {
    if (!trace_.slots()[slot].is_written) continue;
    // Even one that existed may now be half written.
    if (is_abandoned) trace_.storage(slot).set_failure(error);
    trace_.storage(slot).mark_changed();
  }
  start_afresh(is_bound);
  is_running_ = false;
  ++runs_;
}

void Recorder::start_afresh(bool was_bound) {
  head_start_->abandon();
  leave_storages();
  trace_.clear();
  cuts_.restart(was_bound);
  work_ = {};
  must_compile_ = false;
}

}  // namespace wick
