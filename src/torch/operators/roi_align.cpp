// torchvision's `roi_align` and its gradient. They are recorded with a bound on a bin's samples.

#include <ATen/TensorOperators.h>

#include "lower/aten/shortcuts.h"
#include "torch/api/registration.h"
#include "torch/operators/composed.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/record.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::SymIntArrayRef;

// Along one axis. Every bin takes as long as the largest, so a box far beyond the map is left to
// eager.
constexpr double kMostSamples = 64;

Tensor call(std::string_view name, torch::jit::Stack stack) {
  find_operator(name).callBoxed(stack);
  return stack[0].toTensor();
}

c10::SymInt ratio_of(SymIntArrayRef samples, bool is_adaptive) {
  return is_adaptive ? -1 : samples[0];
}

Tensor pool_on_host(const Tensor& images, const Tensor& boxes, double scale, SymIntArrayRef bins,
                    SymIntArrayRef samples, bool is_adaptive, bool is_aligned) {
  return call("torchvision::roi_align",
              {images, boxes, scale, bins[0], bins[1], ratio_of(samples, is_adaptive), is_aligned});
}

Tensor spread_on_host(const Tensor& grad, const Tensor& boxes, double scale, SymIntArrayRef bins,
                      SymIntArrayRef samples, bool is_adaptive, bool is_aligned,
                      SymIntArrayRef images) {
  return call("torchvision::_roi_align_backward",
              {grad, boxes, scale, bins[0], bins[1], images[0], images[1], images[2], images[3],
               ratio_of(samples, is_adaptive), is_aligned});
}

/// The arguments that both of wick's operators begin with, or none for a call that is left to
/// eager.
torch::jit::Stack shared_arguments(Arguments arguments) {
  const Tensor& map = arguments[0].toTensor();
  const Tensor& boxes = arguments[1].toTensor();
  const double scale = arguments[2].toDouble();
  const Words bins = {arguments[3].toInt(), arguments[4].toInt()};
  const int64_t ratio = arguments.end()[-2].toInt();
  if (!is_plain_device_tensor(map) || !is_plain_device_tensor(boxes) ||
      map.dtype() != boxes.dtype() || (map.dtype() != at::kFloat && map.dtype() != at::kDouble) ||
      map.dim() != 4 || map.numel() == 0 || boxes.dim() != 2 || boxes.size(0) == 0 ||
      boxes.size(1) != 5 || bins[0] <= 0 || bins[1] <= 0)
    return {};
  Words samples = {ratio, ratio};
  if (ratio <= 0) {
    // The samples then follow from the boxes' sizes, which takes a cut.
    const Tensor sides = (boxes.narrow(1, 3, 2) - boxes.narrow(1, 1, 2)).mul(scale).amax(0).cpu();
    for (const int axis : {0, 1}) {
      // A side that just fills its bins may round either way.
      const double most = sides[1 - axis].item<double>() / static_cast<double>(bins[axis]) + 1.01;
      if (!(most <= kMostSamples)) return {};
      samples[axis] = static_cast<int64_t>(std::max(most, 1.0));
    }
  }
  return {map, boxes, scale, bins, samples, ratio <= 0, arguments.back()};
}

Tensors pool(Arguments arguments) {
  static const DeviceOperator& op =
      shortcut("wick::roi_align", shortcuts::roi_align, TableEntry::Layout::Contiguous);
  const torch::jit::Stack shared = shared_arguments(arguments);
  return shared.empty() ? Tensors() : Tensors{record_or_run(op, Arguments(shared))};
}

Tensors spread(Arguments arguments) {
  static const DeviceOperator& op = shortcut(
      "wick::roi_align_backward", shortcuts::roi_align_backward, TableEntry::Layout::Contiguous);
  torch::jit::Stack shared = shared_arguments(arguments);
  const Words images = {arguments[5].toInt(), arguments[6].toInt(), arguments[7].toInt(),
                        arguments[8].toInt()};
  if (shared.empty() || std::ranges::min(images) <= 0 ||
      shared[0].toTensor().sizes() != Words{shared[1].toTensor().size(0), images[1],
                                            arguments[3].toInt(), arguments[4].toInt()})
    return {};
  shared.emplace_back(images);
  return {record_or_run(op, Arguments(shared))};
}

}  // namespace

void register_roi_align(torch::Library& vision) {
  vision.impl("roi_align", composed<pool>());
  vision.impl("_roi_align_backward", composed<spread>());
}

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("roi_align", pool_on_host);
  api.def("roi_align_backward", spread_on_host);
}

}  // namespace wick::bridge
