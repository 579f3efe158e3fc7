#include "torch/record/refusals.h"

#include "torch/record/encode.h"

namespace wick::bridge {
namespace {

/// Whether other devices too take this argument from the host.
bool may_be_on_host(const c10::FunctionSchema& schema, const c10::Argument& parameter) {
  static constexpr std::array kNames = {"lengths", "input_lengths", "target_lengths", "batch_sizes",
                                        "scalars"};
  return std::find(kNames.begin(), kNames.end(), parameter.name()) != kNames.end() ||
         parameter.name().starts_with("packed") ||
         *parameter.real_type() == *c10::ListType::ofOptionalTensors() ||
         schema.name().find("nested") != std::string::npos ||
         schema.name().starts_with("aten::_foreach_copy");
}

}  // namespace

void refuse_mixed_devices(const c10::FunctionSchema& schema, Arguments arguments) {
  if (!schema.name().starts_with("aten::")) return;
  for (size_t position = 0; position < arguments.size(); ++position) {
    const c10::Argument& parameter = schema.arguments()[position];
    const bool is_written = parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
    for_each_tensor(arguments[position], [&](const at::Tensor& tensor) {
      TORCH_CHECK(is_on_device(tensor) || (tensor.is_cpu() && tensor.dim() == 0 && !is_written) ||
                      may_be_on_host(schema, parameter),
                  "Expected all tensors to be on the same device, but found at least two devices, ",
                  the_device(), " and ", tensor.device(), ", in ", schema.operator_name(),
                  ". Its argument '", parameter.name(), "' needs .to(\"wick\").");
    });
  }
}

void refuse_quantized(const c10::OperatorHandle& op, torch::jit::Stack*) {
  C10_THROW_ERROR(NotImplementedError,
                  c10::str("wick: ", op.operator_name(), " needs a quantized tensor, ",
                           "which the device cannot hold; keep that tensor on the CPU"));
}

}  // namespace wick::bridge
