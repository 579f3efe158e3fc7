#include "torch/compile/capture.h"

#include <c10/core/AutogradState.h>
#include <c10/util/strides.h>

#include <map>

#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

thread_local Capture* capture = nullptr;

bool is_random_fill(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const auto is_tensor = [](const c10::IValue& value) { return value.isTensor(); };
  return op.hasTag(at::Tag::nondeterministic_seeded) && op.schema().name().ends_with('_') &&
         std::count_if(arguments.begin(), arguments.end(), is_tensor) == 1 &&
         arguments[0].isTensor() && is_on_device(arguments[0].toTensor());
}

}  // namespace

Capture::Capture(const OptionChanges& changes)
    : had_autograd_threads_(c10::AutogradState::get_tls_state().get_multithreading_enabled()) {
  push_thread_options(changes);
  Recorder::divert(&recorder_);
  capture = this;
}

Capture::~Capture() {
  capture = nullptr;
  const DeviceLock lock = lock_device();
  recorder_.take_trace();
  Recorder::divert(nullptr);
  pop_thread_options();
  c10::AutogradState::get_tls_state().set_multithreading_enabled(had_autograd_threads_);
}

Capture* Capture::active() { return capture; }

std::vector<c10::IValue> Capture::stand_ins(const Inputs& inputs) {
  std::vector<c10::Storage> storages;
  for (const Region& region : inputs.regions()) {
    const c10::Storage& stand_in =
        storages.emplace_back(region.frozen != nullptr ? region.frozen->stand_in
                                                       : make_storage(region.end - region.start));
    const std::shared_ptr<Storage>& storage = core_storage(stand_in);
    region.bind(*storage, false);
    replay_.inputs.push_back({stand_in, storage, region.frozen != nullptr});
  }
  return inputs.over(storages);
}

at::Tensor Capture::placeholder(c10::ScalarType type, c10::IntArrayRef sizes) {
  at::Tensor tensor = make_tensor(type, sizes, c10::contiguous_strides(sizes));
  const std::shared_ptr<Storage>& storage = core_storage(tensor.storage());
  storage->assign(allocate(0));  // It must seem to have contents, which nothing here reads.
  replay_.inputs.push_back({tensor.storage(), storage});
  return tensor;
}

void Capture::postpone(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const size_t parameters = op.schema().arguments().size();
  torch::jit::Stack arguments = torch::jit::last(stack, parameters).vec();
  TORCH_CHECK(is_random_fill(op, arguments), "wick: ", op.operator_name(), " cannot be captured");
  const at::Tensor target = arguments[0].toTensor();
  const DeviceLock lock = lock_device();
  const std::shared_ptr<Storage>& storage = core_storage(target.storage());
  TORCH_CHECK(!storage->has_memory() && storage->uses().empty(), "wick: ", op.operator_name(),
              " cannot be captured on a tensor that is in use");
  storage->memory();  // To the trace, it is then an input.
  arguments[0] = alias_tensor(alias_storage({}, 0), target);
  replay_.draws.push_back({op, std::move(arguments), storage});
  torch::jit::drop(stack, parameters - 1);
}

Replay Capture::finish(c10::ArrayRef<c10::IValue> outputs) {
  replay_.trace = recorder_.take_trace();
  std::map<const Storage*, int> regions;
  for (const Replay::Input& input : replay_.inputs)
    regions.emplace(input.storage.get(), count(regions));
  const auto region_of = [&](const Storage& storage) {
    const auto found = regions.find(&storage);
    return found != regions.end() ? found->second : -1;
  };
  for (const Replay::Draw& draw : replay_.draws) draw.storage->assign(nullptr);
  const auto keep_if_constant = [&](const std::shared_ptr<Storage>& storage) {
    if (region_of(*storage) >= 0 || !storage->has_memory()) return;
    replay_.constants.push_back({storage, storage->memory()});
    storage->assign(nullptr);
  };

  for (int number = 0; number < count(replay_.trace.slots()); ++number) {
    const int region = region_of(replay_.trace.storage(number));
    if (region >= 0) replay_.inputs[region].is_written = replay_.trace.slots()[number].is_written;
    if (region < 0 || !replay_.inputs[region].is_frozen) replay_.trace.expect_change(number);
    keep_if_constant(replay_.trace.storages()[number]);
  }
  std::map<const Storage*, int> fresh;
  for (const c10::IValue& value : outputs) {
    Replay::Output& output = replay_.outputs.emplace_back(Replay::Output{value});
    if (!value.isTensor()) continue;
    const std::shared_ptr<Storage>& storage = core_storage(value.toTensor().storage());
    keep_if_constant(storage);
    output.input = region_of(*storage);
    if (output.input >= 0) continue;
    const auto [place, is_new] = fresh.emplace(storage.get(), count(fresh));
    if (is_new) replay_.fresh.push_back(storage);
    output.fresh = place->second;
  }
  return std::move(replay_);
}

}  // namespace wick::bridge
