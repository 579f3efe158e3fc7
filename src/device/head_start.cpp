#include "device/head_start.h"

#include <algorithm>

#include "device/metrics.h"
#include "device/observer.h"
#include "device/options.h"
#include "device/spare_cores.h"
#include "device/turns.h"
#include "support/float_mode.h"

namespace wick {
namespace {

using Role = Port::Role;

// What is saved is the shorter of recording and computing. It must be worth waking a thread for,
// and computing must be worth the cache misses of handing its operands and results over.
constexpr double kLeastSeconds = 100e-6;
constexpr double kLeastShareOfRecording = 0.04;
constexpr double kLeastShareOfComputing = 0.12;

struct Shared {
  SpareCores cores;
  HeadStart* user = nullptr;
};

constinit UnderDeviceLock<Shared> shared;

bool would_pay(double recording, double computing) {
  const double step = recording + computing;
  return recording >= std::max(kLeastSeconds, kLeastShareOfRecording * step) &&
         computing >= std::max(kLeastSeconds, kLeastShareOfComputing * step);
}

}  // namespace

void HeadStart::begin(const DeviceTrace& trace, int64_t settings) {
  precedent_ = precedents_.find(trace, settings);
  if (precedent_ == nullptr || shared->user != nullptr || observer()->kernel_observer() != nullptr)
    return;
  Runner& runner = device_runner();
  int threads = runner.host().threads();
  if (overlap_mode() == OverlapMode::Always) {
    threads = std::max(threads, 2);
  } else if (threads == 1 || Errand::is_any_under_way() || shared->cores.are_wanted_elsewhere()) {
    return;
  }
  const Executable& plan = *precedent_->plan();
  try {
    Buffers& buffers = run_.emplace(runner, plan, trace).buffers();
    parameters_.resize(precedent_->parameters());
    for (const Port& port : plan.interface().ports) {
      if (port.role == Role::Fresh) buffers.own(port.buffer, runner.backend().allocate(port.bytes));
      if (port.role == Role::Parameters) buffers.addresses[port.buffer] = parameters_.data();
    }
    Context& context = run_->context();
    context.gate = &gate_;
    gate_.reset();
    progress_ = {};
    bound_ports_ = bound_parameters_ = 0;
    guesses_.clear();
    const auto task = [this, &plan, &buffers, &context, mode = current_float_mode()](Team& team) {
      const FloatModeScope scope(&mode);
      context.team = &team;
      outcome_ = plan.run(buffers, context);
    };
    if (shared->cores.start(runner.host(), threads, task)) shared->user = this;
  } catch (const std::exception&) {
    // Memory is short. The run itself will say so, if it still is.
    precedents_.distrust();
  }
  if (shared->user != this) run_.reset();
}

bool HeadStart::bind_early(const Port& port, const DeviceTrace& trace) {
  if (port.role == Role::Kept) {
    const Executable& recipe = *precedent_->plan()->recipes[port.number];
    Memory kept = run_->find_kept(recipe);
    if (!kept) return false;
    run_->buffers().own(port.buffer, std::move(kept));
    for (const Port& source : recipe.interface().ports) {
      if (source.role == Role::Existing) guesses_.push_back({source.number, 0});
    }
    return true;
  }
  Storage& storage = trace.storage(port.number);
  if (storage.failure() || !storage.has_memory()) return false;
  const Slot& slot = trace.slots()[port.number];
  const int64_t start = port.bytes < storage.bytes() ? slot.lowest_offset * size_of(slot.dtype) : 0;
  run_->buffers().own(port.buffer, advanced(storage.memory(), start));
  guesses_.push_back({port.number, start});
  return true;
}

void HeadStart::advance(const DeviceTrace& trace) {
  if (!precedent_->is_followed_by(trace, progress_)) return abandon();
  const Words& parameters = trace.parameters();
  for (int& i = bound_parameters_; i < count(parameters); ++i) parameters_[i] = parameters[i];
  const std::vector<Precedent::Awaited>& awaited = precedent_->awaited();
  for (int& i = bound_ports_; i < count(awaited); ++i) {
    if (awaited[i].slots > progress_.slots || !bind_early(awaited[i].port, trace)) break;
  }
  gate_.open_up_to(precedent_->limit_with(bound_ports_, bound_parameters_));
}

bool HeadStart::has_held(const Executable& plan, const DeviceTrace& trace) {
  const auto is_right = [&](const Guess& guess) {
    return trace.start_of(guess.slot) == guess.start;
  };
  const auto fits = [&](const Port& port) {
    return port.role != Role::Fresh || port.bytes == trace.storage(port.number).bytes();
  };
  return &plan == precedent_->plan().get() && std::ranges::all_of(guesses_, is_right) &&
         std::ranges::all_of(plan.interface().ports, fits) &&
         observer()->kernel_observer() == nullptr;
}

bool HeadStart::finish(const DeviceTrace& trace) {
  std::exception_ptr error;
  try {
    std::copy(trace.parameters().begin() + bound_parameters_, trace.parameters().end(),
              parameters_.begin() + bound_parameters_);
    const std::vector<Precedent::Awaited>& awaited = precedent_->awaited();
    for (int i = bound_ports_; i < count(awaited); ++i) run_->bind(awaited[i].port);
    gate_.open_up_to(kNoStep);
  } catch (...) {
    error = std::current_exception();
    gate_.abandon();
  }
  {
    SpareCores& cores = shared->cores;
    const DeviceUnlock computing;
    cores.join();
  }
  if (error) outcome_ = {.error = error};
  const bool is_complete = run_->deliver(outcome_);
  ++metrics().head_starts;
  precedents_.trust();
  end();
  return is_complete;
}

bool HeadStart::run(const std::shared_ptr<const Executable>& plan, const DeviceTrace& trace,
                    int64_t settings) {
  if (run_ && has_held(*plan, trace)) return finish(trace);
  abandon();
  if (trace.size() < kFirstLook || !plan->interface().can_start_early ||
      overlap_mode() == OverlapMode::Never)
    return device_runner().run(*plan, trace);
  const double recording = seconds_since(first_call_);
  const Clock::time_point start = Clock::now();
  if (!device_runner().run(*plan, trace)) return false;
  precedents_.note(
      plan, trace, settings,
      overlap_mode() == OverlapMode::Always || would_pay(recording, seconds_since(start)));
  return true;
}

void HeadStart::abandon() {
  if (!run_) return;
  gate_.abandon();
  shared->cores.join();
  precedents_.distrust();
  end();
}

void HeadStart::end() {
  shared->cores.take_stock();
  shared->user = nullptr;
  outcome_ = {};
  run_.reset();
}

void HeadStart::stop() {
  if (shared->user != nullptr) shared->user->abandon();
  shared->cores.dismiss();
}

}  // namespace wick
