#include "device/runner.h"

#include <algorithm>
#include <utility>

#include "device/library_calls.h"
#include "device/metrics.h"
#include "device/observer.h"
#include "device/remote_run.h"
#include "runtime/memory_use.h"
#include "support/float_mode.h"

namespace wick {
namespace {

using Role = Port::Role;

// Less than this in two copies harms nobody, and may well be no weights.
constexpr int64_t kLeastWorthFreeing = int64_t{16} << 20;

void hand_over(const Executable& executable, const DeviceTrace& trace, Buffers& buffers) {
  for (const Port& port : executable.interface().ports) {
    if (port.role == Role::Fresh || port.role == Role::Returned)
      trace.storage(port.number).assign(std::move(buffers.owners[port.buffer]));
  }
  // What a program overwrites, it leaves in eager's layout.
  for (int number = 0; number < count(trace.slots()); ++number) {
    const Slot& slot = trace.slots()[number];
    if (slot.layout_at >= 0 && slot.is_written) trace.storage(number).set_private_layout({});
    if (slot.grows_from >= 0) trace.storage(number).continue_from(trace.storage(slot.grows_from));
  }
  for (const auto& [storage, rows, columns] : executable.private_outputs) {
    trace.storage(storage).set_private_layout(
        Transposition{rows, columns, size_of(trace.slots()[storage].dtype)});
  }
}

/// The last one is likeliest to be in cache.
template <typename Item>
Item take_spare(std::vector<Item>& spares) {
  if (spares.empty()) return {};
  Item item = std::move(spares.back());
  spares.pop_back();
  return item;
}

class CallerAlone final : public Team {
 public:
  int threads() const override { return 1; }
  void run_team(int, const Work& work) override { work(0); }
};

struct Installed {
  std::unique_ptr<Backend> backend;
  std::optional<Runner> runner;
};

constinit UnderDeviceLock<Installed> installed_cpu;
constinit UnderDeviceLock<Installed> installed_accelerator;
constinit std::atomic<bool> is_accelerated = false;

}  // namespace

bool Runner::run(const Executable& executable, const DeviceTrace& trace) {
  if (accelerator_ != nullptr) return run_remotely(*this, executable, trace);
  Run run(*this, executable, trace);
  try {
    for (const Port& port : executable.interface().ports) run.bind(port);
  } catch (...) {
    return run.deliver({.error = std::current_exception()});
  }
  return run.deliver(run.compute());
}

void Runner::release_spare_memory() {
  spare_contexts_.clear();
  release_idle_blocks();
}

Run::Run(Runner& runner, const Executable& executable, const DeviceTrace& trace)
    : runner_(runner),
      executable_(executable),
      trace_(trace),
      buffers_(take_spare(runner.spare_buffers_)) {
  buffers_.reset(executable.interface().buffers);
}

Run::~Run() {
  give_back_context();
  buffers_.reset(0);
  runner_.spare_buffers_.push_back(std::move(buffers_));
}

Context& Run::context() {
  if (!context_) context_ = take_spare(runner_.spare_contexts_);
  if (!context_) context_ = std::make_unique<Context>(runner_.host_);
  return *context_;
}

void Run::give_back_context() {
  if (!context_) return;
  context_->team = &runner_.host_;
  context_->library = nullptr;
  context_->observer = nullptr;
  context_->gate = nullptr;
  runner_.spare_contexts_.push_back(std::move(context_));
}

void Run::bind(const Port& port) {
  const auto& [role, buffer, number, bytes, first_use, first_write] = port;
  if (role == Role::Kept) {
    buffers_.own(buffer, kept(*executable_.recipes[number]));
    free_originals(number);
  } else if (role == Role::Existing && trace_.slots()[number].spacing_at >= 0) {
    buffers_.own(buffer, trace_.storage(number).spaced_memory(trace_.spacing_of(number)));
  } else if (role == Role::Existing) {
    // Owned, so that even a thread that races with this one cannot free it.
    const bool is_private = trace_.slots()[number].layout_at >= 0;
    buffers_.own(buffer,
                 is_private ? trace_.storage(number).private_memory() : trace_.memory_of(number));
  } else if (role == Role::Parameters) {
    buffers_.addresses[buffer] = const_cast<int64_t*>(trace_.parameters().data());
  } else if (role == Role::Fresh) {
    buffers_.own(buffer, runner_.backend_.allocate(trace_.storage(number).bytes()));
  }
}

Outcome Run::compute() {
  LibraryCalls library(trace_, runner_.host_);
  Context& own = context();
  own.library = &library;
  own.observer = observer()->kernel_observer();
  // Where the callers fill the cores, a team would only wait for members that have none.
  static CallerAlone alone;
  if (++runner_.callers_ > 1 && runner_.callers_ >= runner_.host_.cores()) own.team = &alone;
  Outcome outcome = [&] {
    const DeviceUnlock computing;
    return executable_.run(buffers_, own);
  }();
  --runner_.callers_;
  return outcome;
}

bool Run::deliver(const Outcome& outcome) {
  metrics().kernel_launches += outcome.kernel_launches;
  if (outcome.is_complete) hand_over(executable_, trace_, buffers_);
  if (outcome.is_complete && packed_bytes_ >= kLeastWorthFreeing) {
    free_originals(Original::kAfterRun);
    // No later panels will take their place, nor need so large an arena.
    context_ = nullptr;
    runner_.release_spare_memory();
  }
  if (!outcome.error) return outcome.is_complete;
  // Memory has run out. Operator by operator, all that precedes the one at fault is still done.
  for (const Port& port : executable_.interface().ports) {
    if (std::ranges::count(outcome.spoiled, port.buffer) > 0)
      trace_.storage(port.number).set_failure(outcome.error);
  }
  buffers_.reset(0);
  context_ = nullptr;
  runner_.release_spare_memory();
  return false;
}

/// A recipe's result lives on its first source, and so dies with the model that it belongs to.
Storage::Derived& Run::entry_for(const Executable& recipe) const {
  const int owner =
      std::ranges::find(recipe.interface().ports, Role::Existing, &Port::role)->number;
  return trace_.storage(owner).derived(recipe.identity, trace_.start_of(owner));
}

/// They last while the lock is held.
const Words& Run::versions_for(const Executable& recipe) const {
  Words& versions = runner_.versions_;
  versions.clear();
  for (const Port& port : recipe.interface().ports) {
    if (port.role != Role::Existing) continue;
    versions.push_back(trace_.storage(port.number).version());
    versions.push_back(trace_.start_of(port.number));
  }
  versions.push_back(flushes_denormals());
  return versions;
}

Memory Run::find_kept(const Executable& recipe) {
  const Storage::Derived& entry = entry_for(recipe);
  return entry.versions == versions_for(recipe) ? entry.memory : nullptr;
}

Memory Run::kept(const Executable& recipe) {
  if (Memory known = find_kept(recipe)) return known;
  wait_until([&] { return !entry_for(recipe).is_under_way; });
  if (Memory known = find_kept(recipe)) return known;

  // The entry stays empty until the result is whole.
  Storage::Derived& entry = entry_for(recipe);
  const Storage::Derived empty{entry.recipe, entry.start};
  Storage::Derived fresh = std::exchange(entry, empty);
  fresh.versions = versions_for(recipe);
  entry.is_under_way = true;
  const auto settle = [&](const Storage::Derived& result) {
    entry_for(recipe) = result;
    announce_change();
  };
  try {
    Run run(runner_, recipe, trace_);
    for (const Port& port : recipe.interface().ports) {
      if (port.role != Role::Fresh) {
        run.bind(port);
        continue;
      }
      // Stale memory is overwritten, unless some run still reads it.
      if (fresh.memory.use_count() != 1) fresh.memory = runner_.backend_.allocate(port.bytes);
      run.buffers_.own(port.buffer, fresh.memory);
    }
    const Outcome outcome = run.compute();
    metrics().kernel_launches += outcome.kernel_launches;
    if (outcome.error) std::rethrow_exception(outcome.error);
  } catch (...) {
    settle(empty);
    throw;
  }
  ++metrics().recipes_run;
  settle(fresh);
  if (const std::optional<Original>& original = recipe.original;
      original && original->bytes == trace_.storage(original->storage).bytes()) {
    packed_.emplace_back(&*original, fresh.memory);
    packed_bytes_ += original->bytes;
  }
  return fresh.memory;
}

void Run::free_originals(int after) {
  if (packed_bytes_ < kLeastWorthFreeing) return;
  const auto is_due = [&](const auto& each) { return each.first->after <= after; };
  for (const auto& each : packed_) {
    if (is_due(each))
      trace_.storage(each.first->storage).keep_only(each.second, each.first->unpack);
  }
  std::erase_if(packed_, is_due);
}

void install_runner(Host& host, std::unique_ptr<Backend> backend) {
  const DeviceLock lock = lock_device();
  installed_cpu->backend = std::move(backend);
  installed_cpu->runner.emplace(host, *installed_cpu->backend);
}

void install_accelerator(std::unique_ptr<RemoteBackend> backend) {
  const DeviceLock lock = lock_device();
  installed_accelerator->backend = std::move(backend);
  installed_accelerator->runner.emplace(cpu_runner().host(), *installed_accelerator->backend);
  is_accelerated = true;
}

bool has_accelerator() { return is_accelerated.load(std::memory_order_relaxed); }

Runner& device_runner() {
  return has_accelerator() ? installed_accelerator->runner.value() : cpu_runner();
}

Runner& cpu_runner() { return installed_cpu->runner.value(); }

}  // namespace wick
