// What `verify()` calls.

#include <ATen/ops/view_as_real.h>
#include <torch/library.h>

#include "device/metrics.h"
#include "device/recorder.h"
#include "inspect/verification.h"
#include "support/error.h"
#include "torch/inspect/watcher.h"
#include "torch/record/encode.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;

const DeviceOperator& owner_of(const Operator& op) {
  return *static_cast<const TracedOperator&>(op).owner;
}

IValue tuple_of(std::vector<IValue> values) {
  return c10::ivalue::Tuple::create(std::move(values));
}

/// One CPU storage for each slot, so that tensors that share one can be seen to.
class HostStorages {
 public:
  explicit HostStorages(const Snapshot& snapshot) {
    for (const auto& [slot, block] : snapshot) add(slot, block);
  }

  void add(int slot, const Block& block) {
    storages_[slot] = alias_storage(block.memory, block.bytes());
  }
  bool has(int slot) const { return storages_.contains(slot); }

  torch::jit::Stack arguments_of(const Instruction& instruction) const {
    return decode(instruction, [&](int slot) { return storages_.at(slot); });
  }
  Tensor tensor(const Argument& argument) const {
    return alias_tensor(storages_.at(argument.storage), scalar_type_of(argument.dtype),
                        numbers_of(argument.view.shape), numbers_of(argument.view.strides),
                        argument.view.offset.hint());
  }
  Tensor whole(int slot, DType dtype) const {
    const c10::Storage& storage = storages_.at(slot);
    const int64_t length = static_cast<int64_t>(storage.nbytes()) / size_of(dtype);
    return alias_tensor(storage, scalar_type_of(dtype), {length}, {1}, 0);
  }

 private:
  std::map<int, c10::Storage> storages_;
};

void check_geometry(const Tensor& ours, const Tensor& theirs) {
  const auto expect = [](bool is_same, const char* what, const auto& got, const auto& want) {
    if (!is_same) throw Error(c10::str("gives ", what, got, " where PyTorch gives ", want));
  };
  expect(theirs.defined(), "", "a result", "none");
  expect(ours.sizes() == theirs.sizes(), "the shape ", ours.sizes(), theirs.sizes());
  expect(ours.dtype() == theirs.dtype(), "the dtype ", ours.dtype(), theirs.dtype());
  for (int64_t axis = 0; axis < ours.dim() && ours.numel() > 0; ++axis) {
    expect(ours.size(axis) == 1 || ours.stride(axis) == theirs.stride(axis), "the strides ",
           ours.strides(), theirs.strides());
  }
}

class CpuKernels final : public Oracle {
 public:
  void run(const Instruction& instruction, const Snapshot& snapshot) override {
    const PlainKernels plain;
    const HostStorages storages(snapshot);
    torch::jit::Stack stack = storages.arguments_of(instruction);
    try {
      owner_of(*instruction.op).handle.callBoxed(stack);
    } catch (const c10::Error& error) {
      throw Error(text("accepts what PyTorch refuses: ", error.msg()));
    }
    for (int i = 0; i < count(instruction.results); ++i) {
      if (!instruction.results[i].is_tensor()) continue;
      Tensor theirs = stack[i].toTensor();
      if (theirs.defined() && theirs.is_complex()) theirs = at::view_as_real(theirs.resolve_conj());
      const Tensor ours = storages.tensor(instruction.results[i]);
      check_geometry(ours, theirs);
      ours.copy_(theirs);
    }
  }

  bool rounds_alike(const Operator& op) const override {
    const TableEntry& entry = owner_of(op).entry;
    return entry.is_exact && entry.exact_unless < 0 && !has_accelerator();
  }
};

/// The inputs as whole storages, the calls, the storage to check, and the allowance. Only the
/// inputs have contents: the other tensors tell their geometry, and which storage they are in.
IValue reproduction_of(const Fault& fault, const Trace& trace) {
  HostStorages storages({});
  std::vector<IValue> inputs;
  std::vector<IValue> calls;
  for (int position = fault.range.begin; position < fault.range.end; ++position) {
    const Instruction instruction = trace.decode(position);
    for (const Argument* tensor : instruction.tensors()) {
      const int slot = tensor->storage;
      if (storages.has(slot)) continue;
      const int64_t length = trace.length_of(slot);
      storages.add(slot, fault.inputs.contains(slot) ? fault.inputs.at(slot).copy()
                                                     : Block::zeros(tensor->dtype, length));
      inputs.emplace_back(storages.whole(slot, tensor->dtype));
    }
    std::vector<IValue> results;
    for (const Argument& result : instruction.results) {
      if (result.is_tensor()) storages.add(result.storage, {});
      results.push_back(result.is_tensor() ? IValue(storages.tensor(result)) : IValue());
    }
    calls.push_back(tuple_of({std::string(instruction.op->name),
                              tuple_of(storages.arguments_of(instruction)), tuple_of(results)}));
  }
  const IValue checked = storages.has(fault.slot)
                             ? IValue(storages.whole(fault.slot, trace.slots()[fault.slot].dtype))
                             : IValue();
  return tuple_of({tuple_of(inputs), tuple_of(calls), checked, fault.allowance});
}

struct Finding {
  std::string op;
  std::string problem;
  Site site;
  IValue reproduction;
};

class Verifier final : public Watcher {
 public:
  explicit Verifier(std::optional<double> tolerance) : tolerance_(tolerance) {}

  bool needs_sites() const override { return true; }

  void will_run(const Execution& execution) override {
    pending_.reset();
    if (finding) return;
    Runner& runner = execution.is_compiled_graph ? cpu_runner() : device_runner();
    ProgramCache& programs = programs_.try_emplace(&runner, runner).first->second;
    pending_.emplace(execution.trace, runner, oracle_, programs, tolerance_);
  }

  std::exception_ptr has_run(const Execution& execution) override {
    const std::optional<Fault> fault = execution.has_failed ? std::nullopt : check(execution);
    pending_.reset();
    if (!fault) return nullptr;
    const Trace& trace = execution.trace;
    finding = {std::string(trace.decode(fault->position).op->name), fault->problem,
               site_of(trace, fault->position), reproduction_of(*fault, trace)};
    return std::make_exception_ptr(Error(text("wick: ", finding->op, ' ', finding->problem)));
  }

  int64_t executions = 0;
  int64_t operators = 0;
  std::optional<Finding> finding;

 private:
  std::optional<Fault> check(const Execution& execution) {
    if (!pending_) return std::nullopt;
    ++executions;
    operators += execution.trace.size();
    const Metrics users = metrics();
    const int64_t transferred = transferred_bytes;
    std::optional<Fault> fault = pending_->find_fault();
    metrics() = users;
    transferred_bytes = transferred;
    return fault;
  }

  std::optional<double> tolerance_;
  CpuKernels oracle_;
  std::map<const Runner*, ProgramCache> programs_;
  std::optional<Verification> pending_;
};

constinit UnderDeviceLock<Verifier*> verifier;

void start_verifying(std::optional<double> tolerance) { switch_on(verifier, "verify", tolerance); }

void stop_verifying(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  const std::unique_ptr<Verifier> stopped = switch_off(verifier, "verify");
  IValue found;
  if (const std::optional<Finding>& finding = stopped->finding) {
    found = tuple_of(
        {finding->op, finding->problem, source_lines({finding->site})[0], finding->reproduction});
  }
  torch::jit::push(*stack, stopped->executions, stopped->operators, found);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("start_verifying", start_verifying);
  api.def("stop_verifying() -> (int, int, Any)",
          torch::CppFunction::makeFromBoxedFunction<stop_verifying>());
}

}  // namespace wick::bridge
