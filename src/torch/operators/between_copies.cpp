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

}  // namespace

void run_between_copies(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto arguments = static_cast<int64_t>(op.schema().arguments().size());
  refuse_mixed_devices(op.schema(), torch::jit::last(*stack, arguments));
  const int64_t first = count(*stack) - arguments;
  for (auto value = stack->begin() + first; value != stack->end(); ++value) {
    *value = map_tensors(*value, [](const Tensor& tensor) { return tensor.cpu(); });
  }
  const std::string name = c10::toString(op.operator_name());
  count_fallback(name);
  op.callBoxed(stack);
  bool counts_backward = false;
  for (auto value = stack->begin() + first; value != stack->end(); ++value) {
    *value = map_tensors(*value, [&](const Tensor& result) {
      if (result.requires_grad() && !std::exchange(counts_backward, true))
        result.register_hook([name](const Tensor&) { count_fallback(name); });
      return result.to(the_device());
    });
  }
}

}  // namespace wick::bridge
