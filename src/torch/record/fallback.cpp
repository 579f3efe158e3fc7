#include "torch/record/fallback.h"

#include <ATen/NestedTensorImpl.h>

#include <algorithm>
#include <deque>

#include "device/metrics.h"
#include "device/options.h"
#include "device/recorder.h"
#include "device/runner.h"
#include "torch/compile/capture.h"
#include "torch/inspect/request.h"
#include "torch/record/encode.h"
#include "torch/record/refusals.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/autograd.h"
#include "torch/tensor/generators.h"
#include "torch/tensor/profiling.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;

/// A tensor like `model`, nested or not, over a storage of either device.
Tensor over_storage(const c10::Storage& storage, const Tensor& model) {
  const auto make = [&](c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t offset) {
    return storage.device().is_cpu()
               ? alias_tensor(storage, model.scalar_type(), sizes, strides, offset)
               : make_tensor(storage, model.scalar_type(), sizes, strides, offset);
  };
  if (const auto* nested = at::native::get_nested_tensor_impl_or_null(model)) {
    const auto length = static_cast<int64_t>(storage.nbytes() / model.itemsize());
    return at::detail::make_tensor<at::native::NestedTensorImpl>(
        make({length}, {1}, 0), nested->get_nested_sizes(), nested->get_nested_strides(),
        nested->get_storage_offsets());
  }
  Tensor tensor = make(model.sizes(), model.strides(), model.storage_offset());
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  return tensor;
}

/// The CPU aliases of one call. Tensors that share a storage get aliases that share one, so that
/// the kernel sees the overlaps that it would see on CPU.
class Aliases {
 public:
  Tensor to_host(const Tensor& tensor, bool is_written) {
    if (!is_on_device(tensor)) return tensor;
    if (tensor._is_zerotensor()) return tensor.new_zeros(tensor.sizes(), at::kCPU);
    if (!tensor.is_nested()) check_within_storage(tensor);
    const c10::Storage& storage = lend(tensor.storage(), is_written);
    for (Operand& operand : operands_) {
      if (!operand.device.is_same(tensor)) continue;
      operand.is_written |= is_written;
      return operand.host;
    }
    return operands_.emplace_back(Operand{tensor, over_storage(storage, tensor), is_written}).host;
  }

  bool has_written_operand() const { return std::ranges::any_of(storages_, &Shared::is_written); }

  /// Passes on what the kernel did to its operands, even if it then threw.
  void write_back() {
    const DeviceLock lock = lock_device();
    for (const Shared& shared : storages_) {
      if (!shared.is_written) continue;
      Storage& core = *core_storage(shared.device);
      core.mark_changed();
      if (shared.host.data() == core.memory().get()) continue;
      core.assign(adopt(shared.host, false), static_cast<int64_t>(shared.host.nbytes()));
      shared.device.set_nbytes(shared.host.nbytes());
    }
    for (const auto& [device, host, is_written] : operands_) {
      if (!is_written || host.is_nested()) continue;
      c10::TensorImpl& impl = *device.unsafeGetTensorImpl();
      if (const c10::Storage& storage = to_device(host); !storage.is_alias_of(device.storage())) {
        impl.set_storage_keep_dtype(storage);
      }
      if (host.is_conj() != device.is_conj()) device._set_conj(host.is_conj());
      if (host.sizes() != device.sizes() || host.strides() != device.strides() ||
          host.storage_offset() != device.storage_offset()) {
        impl.set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
      }
    }
  }

  Tensor result_on_device(const Tensor& result, const c10::OperatorHandle& op) {
    for (const Operand& operand : operands_) {
      if (operand.host.is_same(result)) return operand.device;
    }
    TORCH_CHECK_NOT_IMPLEMENTED(!result.is_mkldnn() && !result.is_quantized(),
                                "wick: ", op.operator_name(),
                                " gives a quantized or oneDNN tensor, which ",
                                "the device cannot hold; call it on a CPU tensor");
    if (result.layout() != at::kStrided) return result.to(the_device());
    return result.is_cpu() ? over_storage(to_device(result), result) : result;
  }

 private:
  struct Shared {
    c10::Storage device;
    c10::Storage host;
    bool is_written = false;
  };

  struct Operand {
    Tensor device;
    Tensor host;
    bool is_written;
  };

  const c10::Storage& lend(const c10::Storage& storage, bool is_written) {
    const DeviceLock lock = lock_device();
    Storage& core = *core_storage(storage);
    // Eager would not have got this far after an error.
    if (is_written && core.has_memory()) Recorder::current().check();
    Recorder::settle(core, is_written);
    for (Shared& shared : storages_) {
      if (!shared.device.is_alias_of(storage)) continue;
      shared.is_written |= is_written;
      return shared.host;
    }
    storages_.push_back({storage, alias_storage(core.memory(), core.bytes()), is_written});
    return storages_.back().host;
  }

  const c10::Storage& to_device(const Tensor& host) {
    for (const Shared& shared : storages_) {
      if (shared.host.is_alias_of(host.storage())) return shared.device;
    }
    // A view's base holds the storage too, and costs a needless copy. Such results are rare.
    const bool is_shared = host.use_count() > 1 || host.storage().use_count() > 1;
    const auto bytes = static_cast<int64_t>(host.storage().nbytes());
    storages_.push_back({make_storage(bytes, adopt(host.storage(), is_shared)), host.storage()});
    return storages_.back().device;
  }

  std::deque<Shared> storages_;
  std::deque<Operand> operands_;
};

bool declares_write(const c10::Argument& parameter) {
  return parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
}

bool is_written(const c10::FunctionSchema& schema, size_t position, Arguments arguments) {
  const c10::Argument& parameter = schema.arguments()[position];
  if (declares_write(parameter)) return true;
  // Batch norm in training writes its running statistics, though its schema does not say so.
  if (!parameter.name().starts_with("running_") || schema.name().ends_with("_backward"))
    return false;
  const std::optional<int> training = schema.argumentIndexWithName("training");
  return !training || !arguments[*training].isBool() || arguments[*training].toBool();
}

/// A device generator alone also leads here.
bool names_device(const IValue& value) {
  bool found = value.isDevice() && value.toDevice().type() == kDeviceType;
  for_each_tensor(value, [&](const Tensor& tensor) { found |= is_on_device(tensor); });
  return found;
}

/// A nested tensor's geometry lives on the host, whatever its device. So do packed weights, which
/// are C++ objects in the guise of tensors.
bool gives_host_tensor(const c10::FunctionSchema& schema) {
  return schema.name() == "aten::_nested_tensor_size" ||
         schema.name() == "aten::_nested_tensor_strides" ||
         schema.name() == "aten::_nested_tensor_storage_offsets" ||
         schema.name().starts_with("aten::fbgemm_pack_") ||
         schema.name() == "aten::_wrapped_linear_prepack";
}

/// A random fill that has to wait its turn draws into a fresh tensor, and records the copy.
bool defer_random_fill(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const auto& parameters = op.schema().arguments();
  const auto first = stack.end() - static_cast<int64_t>(parameters.size());
  const auto is_tensor = [](const IValue& value) { return value.isTensor(); };
  if (parameters.empty() || parameters[0].name() != "self" || !declares_write(parameters[0]) ||
      std::count_if(first, stack.end(), is_tensor) != 1) {
    return false;
  }
  const Tensor self = first->toTensor();
  if (!is_on_device(self) || !self.is_non_overlapping_and_dense()) return false;
  if (const DeviceLock lock = lock_device();
      Recorder::current().may_write_at_once(*core_storage(self.storage()))) {
    return false;
  }
  *first = make_tensor(self.scalar_type(), self.sizes(), self.strides());
  run_at_once(op, &stack);
  stack.back() = self.copy_(stack.back().toTensor());
  return true;
}

}  // namespace

void run_at_once(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t first = stack->size() - schema.arguments().size();
  const Arguments arguments = torch::jit::last(*stack, schema.arguments().size());
  const bool is_for_device = std::any_of(arguments.begin(), arguments.end(), names_device);
  if (is_for_device) refuse_mixed_devices(schema, arguments);
  keep_backward_on_this_thread();
  const bool is_random = op.hasTag(at::Tag::nondeterministic_seeded);
  if (is_random && defer_random_fill(op, *stack)) return;
  if (Capture* capture = Capture::active()) return capture->postpone(op, *stack);

  const std::string name = c10::toString(op.operator_name());
  const Request request(is_random ? Purpose::Draw : Purpose::Fallback, name);
  Aliases aliases;
  DeviceLock lock = lock_device();
  {
    const int64_t executions = Recorder::own_executions();
    // Such a result tells the host about values, as a read does.
    if (op.hasTag(at::Tag::data_dependent_output)) Recorder::current().check();
    for (size_t position = 0; position < schema.arguments().size(); ++position) {
      IValue& value = (*stack)[first + position];
      if (value.isDevice() && value.toDevice().type() == kDeviceType) value = c10::Device(at::kCPU);
      if (value.isGenerator()) value = host_generator(value.toGenerator());
      value = map_tensors(value, [&](const Tensor& tensor) {
        return aliases.to_host(tensor, is_written(schema, position, arguments));
      });
    }
    const bool is_planned = (is_random && Recorder::own_executions() == executions) ||
                            current_options().compile == CompileMode::Never;
    count_call(is_planned ? metrics().library_calls : metrics().fallbacks, name);
  }
  // Another thread's run would take a copy to the accelerator that is half written.
  if (!has_accelerator() || !aliases.has_written_operand()) lock.unlock();

  try {
    const PlainKernels plain;
    const DeviceWork work;
    op.callBoxed(stack);
  } catch (...) {
    aliases.write_back();
    throw;
  }
  aliases.write_back();
  if (!is_for_device || gives_host_tensor(schema)) return;
  for (auto result = stack->begin() + static_cast<int64_t>(first); result != stack->end();
       ++result) {
    *result =
        map_tensors(*result, [&](const Tensor& t) { return aliases.result_on_device(t, op); });
  }
}

}  // namespace wick::bridge
