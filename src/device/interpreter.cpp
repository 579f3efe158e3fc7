#include "device/interpreter.h"

#include <algorithm>
#include <limits>

#include "device/metrics.h"

namespace wick {
namespace {

template <typename Visit>
void for_each_tensor(const std::vector<Argument>& arguments, const Visit& visit) {
  for (const Argument& argument : arguments) {
    if (argument.is_tensor()) visit(argument);
    if (!argument.items.empty()) for_each_tensor(argument.items, visit);
  }
}

class Interpreter {
 public:
  Interpreter(const DeviceTrace& trace, Host& host)
      : trace_(trace), host_(host), operands_(trace.slots().size()) {}

  // Decoding twice is quicker than keeping thousands of instructions, which leave the cache.
  std::exception_ptr run() {
    for (const auto& each : trace_.storages())
      last_use_.push_back(each->is_held() || each->uses().size() > 1 ? kNever : -1);
    for (const int position : find_live()) {
      const Instruction instruction = trace_.decode(position);
      execute(instruction, position);
      for_each_tensor(instruction.arguments, [&](const Argument& tensor) {
        operands_[tensor.storage] = nullptr;
        if (last_use_[tensor.storage] == position) storage(tensor.storage).assign(nullptr);
      });
    }
    return first_error_;
  }

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();

  Storage& storage(int number) const { return trace_.storage(number); }

  /// The positions of the instructions that must run, in order.
  std::vector<int> find_live() {
    std::vector<int> live;
    for (int position = trace_.size() - 1; position >= 0; --position) {
      const Instruction instruction = trace_.decode(position);
      bool is_live = instruction.op->may_fail;
      const auto note_write = [&](const Argument& tensor) {
        is_live |= tensor.is_written && last_use_[tensor.storage] >= 0;
      };
      for_each_tensor(instruction.results, note_write);
      for_each_tensor(instruction.arguments, note_write);
      if (!is_live) continue;
      for_each_tensor(instruction.arguments, [&](const Argument& tensor) {
        last_use_[tensor.storage] = std::max(last_use_[tensor.storage], position);
      });
      live.push_back(position);
    }
    std::ranges::reverse(live);
    return live;
  }

  std::vector<Memory> call(const Instruction& instruction) {
    count_call(metrics().library_calls, instruction.op->name);
    for_each_tensor(instruction.arguments, [&](const Argument& tensor) {
      operands_[tensor.storage] = trace_.memory_of(tensor.storage);
    });
    const DeviceUnlock computing;
    return host_.call_library(instruction, [&](int slot) { return operands_[slot].get(); });
  }

  void execute(const Instruction& instruction, int position) {
    try {
      for_each_tensor(instruction.arguments, [&](const Argument& tensor) {
        const int number = tensor.storage;
        if (first_error_ && (is_stale_[number] || (tensor.is_written && is_frozen_[number])))
          std::rethrow_exception(first_error_);
        if (const std::exception_ptr& failure = storage(number).failure())
          std::rethrow_exception(failure);
      });
      std::vector<Memory> results = call(instruction);
      for (int i = 0; i < count(results); ++i) {
        if (instruction.results[i].is_tensor())
          storage(instruction.results[i].storage).assign(std::move(results[i]));
      }
    } catch (...) {
      abandon(instruction, position, std::current_exception());
    }
  }

  void abandon(const Instruction& instruction, int position, const std::exception_ptr& error) {
    if (!first_error_) {
      first_error_ = error;
      for (int slot = 0; slot < count(trace_.slots()); ++slot)
        is_frozen_.push_back(storage(slot).has_memory() && trace_.made_after(slot) <= position);
      is_stale_.resize(is_frozen_.size());
    }
    for (const Argument* destination : instruction.destinations()) {
      if (!destination->is_tensor()) continue;
      is_stale_[destination->storage] = true;
      if (!is_frozen_[destination->storage]) storage(destination->storage).set_failure(error);
    }
  }

  const DeviceTrace& trace_;
  Host& host_;
  std::vector<Memory> operands_;  // By slot, during a call.
  std::vector<int> last_use_;     // By slot: a position, or -1 if nothing needs it.
  std::exception_ptr first_error_;
  // By slot, from the first error on: whether it had contents then, and has missed a write since.
  std::vector<bool> is_frozen_;
  std::vector<bool> is_stale_;
};

}  // namespace

std::exception_ptr interpret(const DeviceTrace& trace, Host& host) {
  return Interpreter(trace, host).run();
}

}  // namespace wick
