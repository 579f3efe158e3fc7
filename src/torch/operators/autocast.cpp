#include "torch/operators/autocast.h"

#include <c10/util/ScopeExit.h>

#include <unordered_map>

#include "torch/operators/between_copies.h"
#include "torch/record/encode.h"

// Their header includes every operator of ATen.
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API void set_autocast_dtype(DeviceType device_type, ScalarType dtype);
TORCH_API void set_autocast_enabled(DeviceType device_type, bool enabled);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace wick::bridge {
namespace {

using at::Tensor;
using Key = c10::DispatchKey;

enum class Rule : uint8_t {
  None,
  Narrow,  // Operands get the region's dtype.
  Float,
  Widest,
  OnHost,  // The rule is inside a CPU kernel, so that kernel runs under CPU's autocast.
};

/// The dispatcher knows which operators have a rule on CPU. Those not named here run in float32.
Rule rule_of(const c10::OperatorHandle& op) {
  static const auto* named = [] {
    auto* rules = new std::unordered_map<std::string, Rule>;
    const auto give = [&](Rule rule, std::initializer_list<const char*> names) {
      for (const char* name : names) rules->emplace(c10::str("aten::", name), rule);
    };
    give(Rule::Narrow, {"linear", "matmul", "mm", "bmm", "addmm", "addbmm", "baddbmm",
                        "_addmm_activation", "linalg_vecdot", "prelu", "mkldnn_rnn_layer"});
    give(Rule::Narrow, {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
                        "conv_transpose3d", "conv_tbc", "_convolution"});
    give(Rule::Narrow, {"scaled_dot_product_attention", "_native_multi_head_attention"});
    give(Rule::Widest, {"cat", "stack", "index_copy"});
    give(Rule::OnHost, {"lstm", "gru", "rnn_tanh", "rnn_relu"});
    return rules;
  }();
  const std::string& name = op.operator_name().name;
  const auto found = named->find(name);
  if (found != named->end() && found->second == Rule::OnHost) return Rule::OnHost;
  if (!op.hasKernelForDispatchKey(Key::AutocastCPU)) return Rule::None;
  if (found != named->end()) return found->second;
  if (name.starts_with("aten::")) return Rule::Float;
  // A write to a copy would be lost.
  return op.schema().is_mutable() ? Rule::None : Rule::OnHost;
}

c10::ScalarType widest_type(Arguments arguments, c10::ScalarType narrow) {
  c10::ScalarType widest = narrow;
  for (const c10::IValue& value : arguments) {
    for_each_tensor(value, [&](const Tensor& tensor) {
      const c10::ScalarType type = tensor.scalar_type();
      if (!is_on_device(tensor) || !tensor.is_floating_point() || type == at::kDouble) return;
      if (type == at::kFloat) widest = type;
      TORCH_CHECK(widest == at::kFloat || type == narrow, "wick: autocast to ", narrow,
                  " cannot join a tensor of ", type, " to others; convert it first");
    });
  }
  return widest;
}

void run_under_host_autocast(const c10::OperatorHandle& op, c10::Stack* stack,
                             c10::ScalarType narrow) {
  const c10::impl::ForceDispatchKeyGuard restore_keys;
  const auto restore_type =
      c10::make_scope_exit([outer = at::autocast::get_autocast_dtype(at::kCPU)] {
        at::autocast::set_autocast_dtype(at::kCPU, outer);
      });
  at::autocast::set_autocast_enabled(at::kCPU, true);
  at::autocast::set_autocast_dtype(at::kCPU, narrow);
  run_between_copies(op, stack);
}

}  // namespace

void autocast(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  const Rule rule = rule_of(op);
  // The parts of a composite operator come by here in their turn.
  if (rule == Rule::None) return op.redispatchBoxed(keys.remove(Key::AutocastPrivateUse1), stack);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(Key::AutocastPrivateUse1);
  const c10::ScalarType narrow = at::autocast::get_autocast_dtype(kDeviceType);
  if (rule == Rule::OnHost) return run_under_host_autocast(op, stack, narrow);

  const size_t parameters = op.schema().arguments().size();
  c10::ScalarType type = rule == Rule::Narrow ? narrow : at::kFloat;
  if (rule == Rule::Widest) type = widest_type(torch::jit::last(*stack, parameters), narrow);
  for (size_t position = stack->size() - parameters; position < stack->size(); ++position) {
    (*stack)[position] = map_tensors((*stack)[position], [&](const Tensor& tensor) {
      return at::autocast::cached_cast(type, tensor, kDeviceType);
    });
  }
  op.callBoxed(stack);
}

}  // namespace wick::bridge
