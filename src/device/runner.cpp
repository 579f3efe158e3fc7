#include "device/runner.h"

#include <algorithm>
#include <utility>

#include "device/library_calls.h"
#include "device/metrics.h"
#include "device/observer.h"
#include "runtime/memory_use.h"
#include "support/float_mode.h"

namespace wick {
namespace {

using Role = Port::Role;

void deliver(const Executable& executable, const DeviceTrace& trace, Buffers& buffers) {
  for (const Port& port : executable.interface().ports) {
    if (port.role == Role::Fresh || port.role == Role::Returned)
      trace.storage(port.number).assign(std::move(buffers.owners[port.buffer]));
  }
  // What a program overwrites, it leaves in eager's layout.
  for (int number = 0; number < count(trace.slots()); ++number) {
    const Slot& slot = trace.slots()[number];
    if (slot.layout_at >= 0 && slot.is_written) trace.storage(number).set_private_layout({});
  }
  for (const auto& [storage, rows, columns] : executable.private_outputs) {
    trace.storage(storage).set_private_layout(
        Transposition{rows, columns, size_of(trace.slots()[storage].dtype)});
  }
}

struct Installed {
  std::unique_ptr<Backend> backend;
  std::optional<Runner> runner;
};

constinit UnderDeviceLock<Installed> installed;

}  // namespace

/// The buffers of one run, on loan from the spare ones.
class Runner::Frame : public Buffers {
 public:
  Frame(std::vector<Buffers>& spares, const Executable& executable) : spares_(spares) {
    if (!spares_.empty()) {
      std::swap<Buffers>(*this, spares_.back());
      spares_.pop_back();
    }
    reset(executable.interface().buffers);
  }
  ~Frame() {
    reset(0);
    spares_.push_back(std::move(*this));
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

 private:
  std::vector<Buffers>& spares_;
};

bool Runner::run(const Executable& executable, const DeviceTrace& trace) {
  Outcome outcome;
  std::optional<Frame> buffers;
  try {
    bind(executable, trace, buffers.emplace(spare_buffers_, executable));
  } catch (...) {
    outcome.error = std::current_exception();
  }
  if (buffers && !outcome.error) {
    outcome = compute(executable, trace, *buffers);
    if (outcome.is_complete) deliver(executable, trace, *buffers);
  }
  if (!outcome.error) return outcome.is_complete;
  buffers.reset();
  // Memory has run out. Operator by operator, all that precedes the one at fault is still done.
  for (const Port& port : executable.interface().ports) {
    if (std::ranges::count(outcome.spoiled, port.buffer) > 0)
      trace.storage(port.number).set_failure(outcome.error);
  }
  release_spare_memory();
  return false;
}

void Runner::release_spare_memory() {
  context_.release_arena();
  release_idle_blocks();
}

void Runner::bind(const Executable& executable, const DeviceTrace& trace, Buffers& buffers,
                  const Memory& result) {
  for (const auto& [role, buffer, number, bytes] : executable.interface().ports) {
    if (role == Role::Kept) {
      buffers.own(buffer, kept(*executable.recipes[number], trace));
    } else if (role == Role::Existing) {
      Storage& storage = trace.storage(number);
      const bool is_private = trace.slots()[number].layout_at >= 0;
      buffers.addresses[buffer] = is_private ? storage.private_memory() : storage.memory().get();
    } else if (role == Role::Parameters) {
      buffers.addresses[buffer] = const_cast<int64_t*>(trace.parameters().data());
    } else if (role == Role::Fresh) {
      buffers.own(buffer, result ? result : backend_.allocate(trace.storage(number).bytes()));
    }
  }
}

Outcome Runner::compute(const Executable& executable, const DeviceTrace& trace, Buffers& buffers) {
  LibraryCalls library(trace, host_);
  context_.library = &library;
  context_.observer = observer()->kernel_observer();
  Outcome outcome = executable.run(buffers, context_);
  context_.library = nullptr;
  metrics().kernel_launches += outcome.kernel_launches;
  return outcome;
}

/// A recipe's result lives on its first source, and so dies with the model that it belongs to.
Memory Runner::kept(const Executable& recipe, const DeviceTrace& trace) {
  const std::vector<Port>& ports = recipe.interface().ports;
  Storage& owner = trace.storage(std::ranges::find(ports, Role::Existing, &Port::role)->number);
  versions_.clear();
  for (const Port& port : ports) {
    if (port.role == Role::Existing) versions_.push_back(trace.storage(port.number).version());
  }
  versions_.push_back(flushes_denormals());
  Storage::Derived& known = owner.derived(recipe.identity);
  if (known.versions == versions_) return known.memory;

  // The entry stays empty until the result is whole.
  Storage::Derived fresh = std::exchange(known, {recipe.identity});
  fresh.versions = versions_;
  // Stale memory is overwritten, unless this run still reads it as another recipe's result.
  if (fresh.memory.use_count() != 1)
    fresh.memory = backend_.allocate(std::ranges::find(ports, Role::Fresh, &Port::role)->bytes);
  Frame buffers(spare_buffers_, recipe);
  bind(recipe, trace, buffers, fresh.memory);
  if (const Outcome outcome = compute(recipe, trace, buffers); outcome.error)
    std::rethrow_exception(outcome.error);
  ++metrics().recipes_run;
  return (owner.derived(recipe.identity) = std::move(fresh)).memory;
}

void install_runner(Host& host, std::unique_ptr<Backend> backend) {
  const DeviceLock lock = lock_device();
  installed->backend = std::move(backend);
  installed->runner.emplace(host, *installed->backend);
}

Runner& device_runner() { return installed->runner.value(); }

}  // namespace wick
