// Runs a plan on the storages of a trace.

#include <algorithm>
#include <optional>

#include "cpu/plan/plan.h"
#include "device/metrics.h"
#include "device/observer.h"
#include "runtime/journal.h"
#include "runtime/shared_arena.h"
#include "runtime/team.h"
#include "support/float_mode.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

// Trades a copy in each run for what survives a failure. Running statistics, which a network
// overwrites between its library calls, are smaller than this.
constexpr int64_t kLargestBackup = int64_t{32} << 10;

/// A vector that has the capacity of an earlier one, so that a run allocates none.
template <typename Item>
class Recycled : public std::vector<Item> {
 public:
  explicit Recycled(size_t size = 0) {
    if (!spares().empty()) {
      this->swap(spares().back());
      spares().pop_back();
    }
    this->resize(size);
  }
  ~Recycled() {
    this->clear();
    spares().push_back(std::move(*this));
  }
  Recycled(const Recycled&) = delete;
  Recycled& operator=(const Recycled&) = delete;

 private:
  // Guarded by the device lock. Never destroyed: work may run while static objects are.
  static std::vector<std::vector<Item>>& spares() {
    static auto* vectors = new std::vector<std::vector<Item>>;
    return *vectors;
  }
};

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
    // Once a large storage has been overwritten, it is too late to fail without harm.
    require_room(peak_of_library_results());
    if (std::ranges::any_of(plan_.phases, ends_in_library_call)) back_up();
    for (const Phase& phase : plan_.phases) {
      metrics().kernel_launches += count(phase.kernels);
      run_kernels(phase, addresses_.data(), workspaces_, plan_.workspace_bytes, host_, observer_);
      if (phase.save) {
        save(*phase.save);
      } else if (phase.then != nullptr && !run_outside_team(*phase.then)) {
        journal_.restore();
        return false;
      }
      for (const int id : phase.expired) owned_[id] = nullptr;
    }
    return true;
  }

  /// Restores what the steps so far have overwritten. What has no backup holds the error instead.
  void undo(const std::exception_ptr& error) {
    journal_.restore();
    if (latest_call_ == nullptr) return;
    for (const Step* step = first_unsaved_step(); step <= latest_call_; ++step) {
      for (const Use& use : uses_of(*step)) {
        if (use.writes && buffer(use.buffer).kind == Kind::Existing && !is_backed_up(use.buffer))
          storage(use.buffer).set_failure(error);
      }
    }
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

  static bool ends_in_library_call(const Phase& phase) {
    return std::get_if<LibraryCall>(phase.then) != nullptr;
  }

  bool is_backed_up(int id) const {
    return buffer(id).kind == Kind::Existing && trace_.slots()[buffer(id).storage].is_written &&
           plan_.bytes[id] <= kLargestBackup;
  }

  /// A library's kernel takes scratch memory that no plan foresees, and so may always fail.
  void back_up() {
    for (const int id : plan_.buffers) {
      if (is_backed_up(id))
        journal_.save({{id, {{plan_.bytes[id]}, {1}, 0}}}, 1, addresses_.data());
    }
  }

  const Step* first_unsaved_step() const {
    return plan_.schedule->steps.data() + (plan_.schedule->last_fallible + 1);
  }

  void save(const Save& region) {
    journal_.save(region, size_of(buffer(region.target.buffer).dtype), addresses_.data());
  }

  void save_writes(const LibraryCall& call, const Instruction& instruction) {
    for (const Binding& write : call.writes) {
      if (buffer(write.buffer).kind != Kind::Existing) continue;
      for (const Argument* tensor : instruction.tensors()) {
        if (tensor->is_written && tensor->storage == write.storage)
          save({{write.buffer, tensor->view}});
      }
    }
  }

  int64_t peak_of_library_results() const {
    int64_t live = 0;
    int64_t peak = 0;
    for (const Phase& phase : plan_.phases) {
      if (const auto* call = std::get_if<LibraryCall>(phase.then)) {
        for (const Binding& result : call->results) live += plan_.bytes[result.buffer];
      }
      peak = std::max(peak, live);
      for (const int id : phase.expired) live -= plan_.bytes[id];
    }
    return peak;
  }

  void bind_buffers() {
    // Recipes use the arena too, so they come first.
    for (const int id : plan_.buffers) {
      if (buffer(id).kind == Kind::Kept)
        own(id, Execution::kept(*plan_.recipes[buffer(id).recipe], trace_, host_));
    }
    char* arena = shared_arena(plan_.arena.bytes + plan_.workspace_bytes * host_.threads());
    workspaces_ = arena + plan_.arena.bytes;
    for (const int id : plan_.buffers) {
      const Buffer& bound = buffer(id);
      if (bound.kind == Kind::Existing) {
        const bool is_private = trace_.slots()[bound.storage].layout_at >= 0;
        addresses_[id] = is_private ? storage(id).private_memory() : storage(id).memory().get();
      } else if (bound.kind == Kind::Parameters) {
        addresses_[id] = const_cast<int64_t*>(trace_.parameters().data());
      } else if (bound.kind == Kind::Computed && bound.storage >= 0 && !owned_[id]) {
        own(id, allocate(storage(id).bytes()));
      }
    }
    for (const int id : plan_.buffers) {
      if (buffer(id).kind != Kind::Computed || buffer(id).storage >= 0) continue;
      const int lender = plan_.arena.lenders[id];
      addresses_[id] = lender >= 0 ? addresses_[lender] : arena + plan_.arena.offsets[id];
    }
  }

  /// A recipe's result lives on its first source, and so dies with the model that it belongs to.
  static Memory kept(const Plan& recipe, const Trace& trace, Host& host) {
    Storage* owner = nullptr;
    Recycled<int64_t> versions;
    int result = 0;
    for (const int id : recipe.buffers) {
      const Buffer& buffer = recipe.schedule->buffers[id];
      if (buffer.storage == Schedule::kKeptStorage) result = id;
      if (buffer.kind != Kind::Existing) continue;
      Storage& source = *trace.slots()[buffer.storage].storage;
      versions.push_back(source.version());
      if (owner == nullptr) owner = &source;
    }
    versions.push_back(flushes_denormals());
    Storage::Derived& derived = owner->derived(recipe.identity);
    if (derived.versions != versions) {
      // Stale memory is overwritten, unless this run still reads it as another recipe's result.
      if (derived.memory.use_count() != 1) derived.memory = allocate(recipe.bytes[result]);
      Execution execution(recipe, trace, host);
      execution.own(result, derived.memory);
      execution.run();
      derived.versions = versions;
      ++metrics().recipes_run;
    }
    return derived.memory;
  }

  bool run_outside_team(const Step& step) {
    if (const auto* check = std::get_if<Check>(&step))
      return *static_cast<const bool*>(addresses_[check->buffer]);
    latest_call_ = &step;
    const auto& call = std::get<LibraryCall>(step);
    const Instruction instruction = trace_.decode(call.instruction);
    if (&step < first_unsaved_step()) save_writes(call, instruction);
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
  Recycled<void*> addresses_;  // By buffer.
  Recycled<Memory> owned_;
  Journal journal_;
  char* workspaces_ = nullptr;
  const Step* latest_call_ = nullptr;
};

}  // namespace

bool run(const Plan& plan, const Trace& trace, Host& host) {
  std::optional<Execution> execution(std::in_place, plan, trace, host);
  try {
    if (!execution->run()) return false;
  } catch (...) {
    // Memory has run out. Operator by operator, all that precedes the one at fault is still done.
    execution->undo(std::current_exception());
    execution.reset();
    release_spare_memory();
    return false;
  }
  execution->deliver();
  return true;
}

}  // namespace wick
