#include "torch/compile/written_inputs.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <bit>

namespace wick::bridge {
namespace {

/// From a tensor's first byte to its last.
struct Span {
  intptr_t space;  // 0 for the host's addresses. Elsewhere each storage has its own.
  int64_t start;
  int64_t end;
  const at::Tensor* tensor;
  bool is_written;
};

bool has_bytes(const at::Tensor& tensor) {
  return tensor.has_storage() && !tensor.is_nested() && tensor.numel() > 0 &&
         (!tensor.is_cpu() || tensor.storage().data() != nullptr);
}

/// The bytes from the first element to the last, without the axes that step by whole periods.
int64_t width_of(const at::Tensor& tensor, int64_t period = INT64_MAX) {
  const auto itemsize = static_cast<int64_t>(tensor.itemsize());
  int64_t width = itemsize;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const int64_t step = tensor.strides()[axis] * itemsize;
    if (step < period || step % period != 0) width += (tensor.sizes()[axis] - 1) * step;
  }
  return width;
}

Span span_of(const at::Tensor& tensor, bool is_written) {
  const c10::Storage& storage = tensor.storage();
  const bool is_host = tensor.is_cpu();
  const int64_t start = (is_host ? std::bit_cast<intptr_t>(storage.data()) : 0) +
                        tensor.storage_offset() * static_cast<int64_t>(tensor.itemsize());
  return {is_host ? 0 : std::bit_cast<intptr_t>(storage.unsafeGetStorageImpl()), start,
          start + width_of(tensor), &tensor, is_written};
}

/// Whether each keeps to its own part of some period, as two columns of a matrix do.
bool are_interleaved(const Span& first, const Span& second) {
  return std::ranges::any_of(first.tensor->strides(), [&](int64_t stride) {
    const int64_t period = stride * static_cast<int64_t>(first.tensor->itemsize());
    if (period == 0) return false;
    const int64_t shift = (second.start - first.start) % period;
    return width_of(*first.tensor, period) <= shift &&
           shift + width_of(*second.tensor, period) <= period;
  });
}

}  // namespace

bool writes_overlap(c10::ArrayRef<c10::IValue> tensors, int64_t written) {
  std::vector<Span> spans;
  spans.reserve(tensors.size());
  for (int64_t position = 0; position < std::ssize(tensors); ++position) {
    const at::Tensor& tensor = tensors[position].toTensor();
    if (has_bytes(tensor)) spans.push_back(span_of(tensor, position < written));
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return std::pair(span.space, span.start); });
  for (auto first = spans.begin(); first != spans.end(); ++first) {
    for (auto second = first + 1;
         second != spans.end() && second->space == first->space && second->start < first->end;
         ++second) {
      if ((first->is_written || second->is_written) && !are_interleaved(*first, *second))
        return true;
    }
  }
  return false;
}

}  // namespace wick::bridge
