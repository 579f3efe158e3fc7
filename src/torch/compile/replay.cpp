#include "torch/compile/replay.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "device/interpreter.h"
#include "device/metrics.h"
#include "torch/inspect/request.h"
#include "torch/tensor/aliases.h"

namespace wick::bridge {
namespace {

using at::Tensor;

void draw(const Replay::Draw& draw) {
  Storage& storage = *draw.storage;
  torch::jit::Stack stack = draw.arguments;
  stack[0] = alias_tensor(alias_storage(storage.memory(), storage.bytes()), stack[0].toTensor());
  const std::string name = c10::toString(draw.op.operator_name());
  const Request request(Purpose::Draw, name);
  count_call(metrics().library_calls, name);
  const PlainKernels plain;
  const DeviceUnlock drawing;
  draw.op.callBoxed(stack);
}

/// A program that fails has changed nothing, and eager's kernels know the error to raise.
/// Returns false if they had none.
bool execute(const Executable& plan, const DeviceTrace& trace) {
  bool has_run = false;
  Runner& runner = cpu_runner();
  ++metrics().executions;
  const std::exception_ptr error = observed(trace, false, [&] {
    has_run = runner.run(plan, trace);
    return has_run ? nullptr : interpret(trace, runner.host());
  });
  if (!error) return has_run;
  for (const auto& storage : trace.storages()) {
    if (!storage->is_held()) storage->assign(nullptr);
    storage->set_failure(nullptr);
  }
  std::rethrow_exception(error);
}

Tensor view_of(const Region& region, const Tensor& model) {
  const Tensor& base = *region.tensor;
  Tensor view = alias_tensor(base.storage(), model);
  c10::TensorImpl& impl = *view.unsafeGetTensorImpl();
  impl.set_storage_offset(model.storage_offset() +
                          region.start / static_cast<int64_t>(model.itemsize()));
  // Backward can then tell that a saved view has been overwritten.
  if (!base.is_inference() && !view.is_inference())
    impl.set_version_counter(base.unsafeGetTensorImpl()->version_counter());
  return view;
}

}  // namespace

Replay Replay::twin() const {
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> copies;
  for (const Input& input : inputs) {
    if (input.is_frozen) copies[input.storage.get()] = input.storage;
  }
  const auto replace = [&](std::shared_ptr<Storage>& storage) {
    std::shared_ptr<Storage>& copy = copies[storage.get()];
    if (!copy) {
      copy = std::make_shared<Storage>(storage->bytes());
      if (!storage->is_held()) copy->release();
    }
    storage = copy;
  };
  Replay other = *this;
  std::vector<std::shared_ptr<Storage>> storages = trace.storages();
  std::ranges::for_each(storages, replace);
  other.trace = DeviceTrace(trace, std::move(storages));
  std::ranges::for_each(other.inputs, replace, &Input::storage);
  std::ranges::for_each(other.draws, replace, &Draw::storage);
  std::ranges::for_each(other.constants, replace, &Constant::storage);
  std::ranges::for_each(other.fresh, replace);
  return other;
}

std::vector<c10::IValue> Replay::run(const Inputs& given, const Executable* plan,
                                     const std::function<void()>& on_needless_failure) const {
  const std::vector<Region>& regions = given.regions();
  const auto unbind = c10::make_scope_exit([&] {
    for (const Input& input : inputs) {
      if (!input.is_frozen) input.storage->assign(nullptr);
      if (input.is_written) input.storage->mark_changed();
    }
    for (const Draw& each : draws) each.storage->assign(nullptr);
    for (const Constant& constant : constants) constant.storage->assign(nullptr);
    for (const auto& storage : fresh) storage->assign(nullptr);
  });
  for (int i = 0; i < count(inputs); ++i) regions[i].bind(*inputs[i].storage, inputs[i].is_written);
  for (const auto& [storage, contents] : constants)
    std::memcpy(storage->memory().get(), contents.get(), storage->bytes());
  for (const Draw& each : draws) draw(each);
  if (plan != nullptr && !execute(*plan, trace)) on_needless_failure();

  std::vector<c10::Storage> storages;
  storages.reserve(fresh.size());
  for (const auto& storage : fresh)
    storages.push_back(alias_storage(storage->memory(), storage->bytes()));
  std::vector<c10::IValue> results;
  results.reserve(outputs.size());
  for (const Output& output : outputs) {
    if (output.input >= 0) {
      results.emplace_back(view_of(regions[output.input], output.model.toTensor()));
    } else if (output.fresh >= 0) {
      results.emplace_back(alias_tensor(storages[output.fresh], output.model.toTensor()));
    } else {
      results.push_back(output.model);
    }
  }
  return results;
}

}  // namespace wick::bridge
