#include "torch/record/overlap.h"

#include <algorithm>

namespace wick::bridge {
namespace {

/// The elements from a tensor's first to its last, along the axes with a stride below `limit`.
int64_t span(const at::Tensor& tensor, int64_t limit = std::numeric_limits<int64_t>::max()) {
  int64_t length = 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) < limit) length += (tensor.size(axis) - 1) * tensor.stride(axis);
  }
  return length;
}

/// Whether the two keep to different columns of rows that are `period` elements long.
bool interleave(const at::Tensor& a, const at::Tensor& b, int64_t period) {
  for (const at::Tensor* tensor : {&a, &b}) {
    for (const int64_t stride : tensor->strides()) {
      if (stride >= period && stride % period != 0) return false;
    }
  }
  const int64_t gap = ((b.storage_offset() - a.storage_offset()) % period + period) % period;
  return span(a, period) <= gap && gap + span(b, period) <= period;
}

}  // namespace

bool may_overlap_itself(const at::Tensor& tensor) {
  if (tensor.is_non_overlapping_and_dense()) return false;
  c10::SmallVector<std::pair<int64_t, int64_t>, 6> axes;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.size(axis) > 1) axes.emplace_back(tensor.stride(axis), tensor.size(axis));
  }
  std::sort(axes.begin(), axes.end());
  int64_t covered = 1;
  for (const auto& [stride, size] : axes) {
    if (stride < covered) return true;
    covered += stride * (size - 1);
  }
  return false;
}

bool may_overlap(const at::Tensor& a, const at::Tensor& b) {
  if (!a.storage().is_alias_of(b.storage()) || a.numel() == 0 || b.numel() == 0) return false;
  if (a.storage_offset() + span(a) <= b.storage_offset() ||
      b.storage_offset() + span(b) <= a.storage_offset()) {
    return false;
  }
  return std::none_of(a.strides().begin(), a.strides().end(),
                      [&](int64_t period) { return period > 1 && interleave(a, b, period); });
}

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return a.storage().is_alias_of(b.storage()) && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

}  // namespace wick::bridge
