// `multinomial`, as on the CPU a race: each weight is divided by an exponential draw, and the
// highest win. The draws do not depend on the weights, so only the race waits for those.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "lower/aten/shortcuts.h"
#include "torch/api/registration.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/fallback.h"
#include "torch/record/unboxed.h"

namespace wick::bridge {
namespace {

using at::Tensor;

// Eager refuses more.
constexpr int64_t kMostCategories = 1 << 24;

Tensor race_on_host(const Tensor& weights, const Tensor& draws, int64_t samples) {
  // For eager's own error.
  weights.multinomial(1, false, at::detail::createCPUGenerator());
  const Tensor speeds = weights.div(draws);
  return (samples == 1 ? speeds.argmax(-1, true) : std::get<1>(speeds.topk(samples))).contiguous();
}

void multinomial(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Arguments arguments = torch::jit::last(*stack, 4);
  const Tensor& weights = arguments[0].toTensor();
  const int64_t samples = arguments[1].toInt();
  if (!is_plain_device_tensor(weights) || !weights.is_floating_point() || weights.numel() == 0 ||
      weights.dim() < 1 || weights.dim() > 2 || samples < 1 || samples > weights.size(-1) ||
      weights.size(-1) > kMostCategories || (samples > 1 && arguments[2].toBool()) ||
      current_options().compile == CompileMode::Never)
    return run_at_once(handle, stack);
  static const DeviceOperator& op =
      shortcut("wick::race", shortcuts::race, TableEntry::Layout::Contiguous);
  const Tensor draws =
      at::empty_like(weights).exponential_(1, arguments[3].toOptional<at::Generator>());
  Tensor winners = record_unboxed(op, weights, draws, samples);
  torch::jit::drop(*stack, 4);
  stack->emplace_back(std::move(winners));
}

}  // namespace

void register_sampling(torch::Library& aten) {
  aten.impl("multinomial", torch::CppFunction::makeFromBoxedFunction<multinomial>());
}

TORCH_LIBRARY_FRAGMENT(wick, api) { api.def("race", race_on_host); }

}  // namespace wick::bridge
