#include "torch/operators/between_copies.h"

#include "device/metrics.h"
#include "device/recorder.h"
#include "torch/inspect/request.h"
#include "torch/record/encode.h"
#include "torch/record/refusals.h"

namespace wick::bridge {
namespace {

using at::Tensor;

void count_fallback(const std::string& name) {
  const Request request(Purpose::Fallback, name);
  const DeviceLock lock = lock_device();
  count_call(metrics().fallbacks, name);
}

/// A tensor that the operator writes, and its copy on the host.
struct Written {
  Tensor device, host;

  void copy_back() const {
    if (device.layout() == at::kStrided) {
      if (device.sizes() != host.sizes()) device.resize_(host.sizes());
    } else if (!device.is_sparse()) {
      device.resize_as_sparse_(host.to(the_device()));
    }
    device.copy_(host);
  }
};

}  // namespace

void run_between_copies(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto arguments = static_cast<int64_t>(op.schema().arguments().size());
  refuse_mixed_devices(op.schema(), torch::jit::last(*stack, arguments));
  const int64_t first = count(*stack) - arguments;
  std::vector<Written> written;
  for (auto value = stack->begin() + first;
       const c10::Argument& parameter : op.schema().arguments()) {
    const bool is_written = parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
    if (value->isDevice() && value->toDevice().type() == kDeviceType)
      *value = c10::Device(at::kCPU);
    *value = map_tensors(*value, [&](const Tensor& tensor) {
      return is_written ? written.emplace_back(Written{tensor, tensor.cpu()}).host : tensor.cpu();
    });
    ++value;
  }
  const std::string name = c10::toString(op.operator_name());
  count_fallback(name);
  op.callBoxed(stack);
  for (const Written& each : written) each.copy_back();
  bool counts_backward = false;
  for (auto value = stack->begin() + first; value != stack->end(); ++value) {
    *value = map_tensors(*value, [&](const Tensor& result) {
      for (const auto& [device, host] : written) {
        if (host.is_same(result)) return device;
      }
      if (result.requires_grad() && !std::exchange(counts_backward, true))
        result.register_hook([name](const Tensor&) { count_fallback(name); });
      return result.to(the_device());
    });
  }
}

}  // namespace wick::bridge
