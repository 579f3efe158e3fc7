// Runs a plan on the storages of a trace.

#include <algorithm>

#include "runtime/barrier.h"
#include "runtime/metrics.h"
#include "runtime/observer.h"
#include "runtime/plan.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

/// This thread's arena. It grows to the largest plan that the thread has run.
char* arena_of(int64_t bytes) {
  thread_local Memory arena;
  thread_local int64_t capacity = -1;
  if (bytes > capacity) {
    arena = nullptr;
    capacity = -1;
    arena = allocate(bytes);
    capacity = bytes;
  }
  return static_cast<char*>(arena.get());
}

class Execution {
 public:
  Execution(const Plan& plan, const Trace& trace, Host& host)
      : plan_(plan),
        trace_(trace),
        host_(host),
        addresses_(plan.bytes.size()),
        owned_(plan.bytes.size()) {}

  bool run() {
    bind_buffers();
    for (const Phase& phase : plan_.phases) {
      launch(phase);
      if (phase.then != nullptr && !run_outside_team(*phase.then)) return false;
      for (const int id : phase.expired) owned_[id] = nullptr;
    }
    return true;
  }

  void deliver() {
    for (const int id : plan_.buffers) {
      if (buffer(id).storage >= 0 && buffer(id).kind != Kind::Existing)
        storage(id).assign(std::move(owned_[id]));
    }
    // What a program overwrites, it leaves in eager's layout.
    for (const Slot& slot : trace_.slots()) {
      if (slot.layout_at >= 0 && slot.is_written) slot.storage->set_private_layout({});
    }
    for (int i = 0; i < count(plan_.private_layouts); ++i) {
      const Slot& slot = trace_.slots()[plan_.schedule->private_outputs[i].storage];
      const auto [rows, columns] = plan_.private_layouts[i];
      slot.storage->set_private_layout(Transposition{rows, columns, size_of(slot.dtype)});
    }
  }

 private:
  const Buffer& buffer(int id) const { return plan_.schedule->buffers[id]; }
  Storage& storage(int id) const { return *trace_.slots()[buffer(id).storage].storage; }
  void own(int id, Memory memory) {
    addresses_[id] = memory.get();
    owned_[id] = std::move(memory);
  }

  void bind_buffers() {
    // Recipes use the arena too, so they come first.
    for (const int id : plan_.buffers) {
      if (buffer(id).kind == Kind::Kept)
        own(id, Execution::kept(*plan_.recipes[buffer(id).recipe], trace_, host_));
    }
    char* arena = arena_of(plan_.arena.bytes + plan_.workspace_bytes * host_.threads());
    workspaces_ = arena + plan_.arena.bytes;
    for (const int id : plan_.buffers) {
      const Buffer& bound = buffer(id);
      if (bound.kind == Kind::Existing) {
        const bool is_private = trace_.slots()[bound.storage].layout_at >= 0;
        addresses_[id] = is_private ? storage(id).private_memory() : storage(id).memory().get();
      } else if (bound.kind == Kind::Parameters) {
        addresses_[id] = const_cast<int64_t*>(trace_.parameters().data());
      } else if (bound.kind == Kind::Computed && bound.storage < 0) {
        addresses_[id] = arena + plan_.arena.offsets[id];
      } else if (bound.kind == Kind::Computed && !owned_[id]) {
        own(id, allocate(storage(id).bytes()));
      }
    }
  }

  /// A recipe's result lives on its first source, and so dies with the model that it belongs to.
  static Memory kept(const Plan& recipe, const Trace& trace, Host& host) {
    Storage* owner = nullptr;
    Words versions;
    int result = 0;
    for (const int id : recipe.buffers) {
      const Buffer& buffer = recipe.schedule->buffers[id];
      if (buffer.storage == Schedule::kKeptStorage) result = id;
      if (buffer.kind != Kind::Existing) continue;
      Storage& source = *trace.slots()[buffer.storage].storage;
      versions.push_back(source.version());
      if (owner == nullptr) owner = &source;
    }
    Storage::Derived& derived = owner->derived(recipe.identity);
    if (derived.versions != versions) {
      // Stale memory is overwritten, unless this run still reads it as another recipe's result.
      if (derived.memory.use_count() != 1) derived.memory = allocate(recipe.bytes[result]);
      Execution execution(recipe, trace, host);
      execution.own(result, derived.memory);
      execution.run();
      derived.versions = std::move(versions);
      ++metrics().recipes_run;
    }
    return derived.memory;
  }

  void launch(const Phase& phase) {
    metrics().kernel_launches += count(phase.kernels);
    Barrier barrier;
    const auto work = [&](int thread, int threads) {
      for (int i = 0; i < count(phase.kernels); ++i) {
        const KernelCall& call = *phase.kernels[i];
        if (i > 0 && (phase.kernels[i - 1]->is_parallel || call.is_parallel)) barrier.wait(threads);
        if (observer_ != nullptr && thread == 0) observer_->start(call);
        const int workers = call.is_parallel ? threads : 1;
        if (thread >= workers) continue;
        call.kernel->code.function(
            addresses_.data(), call.arguments.data(), call.tasks * thread / workers,
            call.tasks * (thread + 1) / workers, workspaces_ + thread * plan_.workspace_bytes);
      }
    };
    phase.is_parallel ? host_.run_team(work) : work(0, 1);
    if (observer_ != nullptr) observer_->stop();
  }

  bool run_outside_team(const Step& step) {
    if (const auto* check = std::get_if<Check>(&step))
      return *static_cast<const bool*>(addresses_[check->buffer]);
    const auto& call = std::get<LibraryCall>(step);
    const Instruction instruction = trace_.decode(call.instruction);
    const std::vector<Binding> operands = joined(call.reads, call.writes);
    const auto address_of = [&](int storage) {
      return addresses_[std::find_if(operands.begin(), operands.end(), [&](const Binding& b) {
                          return b.storage == storage;
                        })->buffer];
    };
    std::vector<Memory> results;
    try {
      count_call(metrics().library_calls, instruction.op->name);
      results = host_.call_library(instruction, address_of);
    } catch (...) {
      if (call.may_fail) return false;
      throw;
    }
    for (const Binding& binding : call.results) {
      for (int i = 0; i < count(results); ++i) {
        if (instruction.results[i].storage == binding.storage) own(binding.buffer, results[i]);
      }
    }
    return true;
  }

  const Plan& plan_;
  const Trace& trace_;
  Host& host_;
  KernelObserver* const observer_ = observer()->kernel_observer();
  std::vector<void*> addresses_;  // By buffer.
  std::vector<Memory> owned_;
  char* workspaces_ = nullptr;
};

}  // namespace

bool run(const Plan& plan, const Trace& trace, Host& host) {
  Execution execution(plan, trace, host);
  if (!execution.run()) return false;
  execution.deliver();
  return true;
}

}  // namespace wick
