#include "torch/operators/older_releases.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>
#include <torch/csrc/autograd/function.h>
#include <torch/headeronly/version.h>
#include <torch/library.h>

namespace wick::bridge {
namespace {

using torch::autograd::variable_list;

/// Autograd's formula for group norm makes a device's operands contiguous, where CPU's stay
/// channels-last. The gradient would have other strides than eager's, and other bits.
constexpr bool kGroupNormForgetsLayout = TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 16;
/// Eager leaves it to `group_norm` to make the input dense, and refuses any other.
constexpr bool kGroupNormNeedsDenseInput = TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14;

/// A hook is the one thing that a node will carry for us. This one changes no gradient.
struct LayoutNote final : torch::autograd::FunctionPostHook {
  explicit LayoutNote(c10::MemoryFormat format) : format(format) {}

  variable_list operator()(const variable_list& gradients, const variable_list&) override {
    return gradients;
  }
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs&) const override {}

  c10::MemoryFormat format;
};

auto arguments(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  return stack.end() - std::ssize(op.schema().arguments());
}

void note_layout(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor& input = arguments(op, *stack)->toTensor();
  const c10::MemoryFormat format = input.suggest_memory_format();
  if constexpr (kGroupNormNeedsDenseInput) {
    TORCH_CHECK(input.sym_is_contiguous(format).expect_true(__FILE__, __LINE__),
                "native_group_norm: the input must be contiguous or channels-last");
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  const auto& node = torch::jit::peek(*stack, 0, op.schema().returns().size()).toTensor().grad_fn();
  if (node && format != c10::MemoryFormat::Contiguous) {
    node->add_post_hook(std::make_unique<LayoutNote>(format));
  }
}

const LayoutNote* note_of_running_node() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return nullptr;
  for (const auto& hook : node->post_hooks()) {
    if (const auto* note = dynamic_cast<const LayoutNote*>(hook.get())) return note;
  }
  return nullptr;
}

void restore_layout(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (const LayoutNote* note = note_of_running_node()) {
    const auto first = arguments(op, *stack);
    for (const auto gradient_or_input : {first, first + 1}) {
      *gradient_or_input = gradient_or_input->toTensor().contiguous(note->format);
    }
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
}

}  // namespace

void register_for_older_releases(torch::Library& above_autograd) {
  if constexpr (kGroupNormForgetsLayout) {
    above_autograd.impl("native_group_norm",
                        torch::CppFunction::makeFromBoxedFunction<note_layout>());
    above_autograd.impl("native_group_norm_backward",
                        torch::CppFunction::makeFromBoxedFunction<restore_layout>());
  }
}

}  // namespace wick::bridge
