#include "xla/hlo/frame.h"

#include <algorithm>
#include <numeric>

namespace wick::xla {
namespace {

/// Each axis of the frame has the longest stride that divides both the view's and the last one.
std::optional<Frame> fit(const View& view, int64_t elements) {
  Frame frame;
  int64_t outer = elements;
  const int64_t offset = view.offset.hint();
  const auto add_axis = [&](int64_t length, int64_t stride) {
    const int64_t unit = std::gcd(stride, outer);
    frame.shape.push_back(outer / unit);
    frame.start.push_back(offset % outer / unit);
    frame.length.push_back(length);
    frame.step.push_back(stride / unit);
    outer = unit;
    return frame.start.back() + (length - 1) * frame.step.back() < frame.shape.back();
  };
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (!add_axis(view.shape[axis].hint(), view.strides[axis].hint())) return std::nullopt;
  }
  if (outer > 1) add_axis(1, 1);
  return frame;
}

std::optional<Windows> windows_over(const View& view, int space) {
  const int rank = view.rank() - space;
  const Words ones(rank, 1);
  Windows windows{view.permuted(all_axes(rank)), ones, ones, ones};
  const auto stride_of = [&](int axis) {
    return view.shape[axis] == 1 ? 0 : view.strides[axis].hint();
  };
  for (int axis = rank - space; axis < rank; ++axis) {
    const int64_t positions = view.shape[axis].hint();
    const int64_t size = view.shape[axis + space].hint();
    const int64_t stride = stride_of(axis);
    const int64_t dilation = stride_of(axis + space);
    if ((positions > 1 && stride <= 0) || (size > 1 && dilation <= 0)) return std::nullopt;
    const int64_t unit = std::gcd(stride, dilation);
    if (unit == 0) continue;
    windows.under.shape[axis] = ((positions - 1) * stride + (size - 1) * dilation) / unit + 1;
    windows.under.strides[axis] = unit;
    windows.size[axis] = size;
    windows.stride[axis] = std::max<int64_t>(stride / unit, 1);
    windows.dilation[axis] = std::max<int64_t>(dilation / unit, 1);
  }
  return Walk(windows.under).is_nested() ? std::optional(windows) : std::nullopt;
}

}  // namespace

Walk::Walk(const View& view) {
  for (const int64_t axis : view.memory_order()) {
    if (view.shape[axis] != 1 && view.strides[axis] != 0) axes.push_back(axis);
  }
  forwards = view.permuted(axes);
  for (int i = 0; i < count(axes); ++i) {
    Extent& stride = forwards.strides[i];
    if (stride > 0) continue;
    reversed.push_back(i);
    forwards.offset += stride * (forwards.shape[i] - 1);
    stride = -stride;
  }
}

bool Walk::is_nested() const {
  Extent reach = 0;
  for (int i = forwards.rank() - 1; i >= 0; --i) {
    if (forwards.strides[i] <= reach) return false;
    reach += forwards.strides[i] * (forwards.shape[i] - 1);
  }
  return true;
}

std::optional<Frame> frame_of(const Walk& walk, int64_t elements) {
  std::optional<Frame> frame = fit(walk.forwards, elements);
  // Merged axes may start anywhere, as a weight does in a flat buffer.
  return frame ? frame : fit(coalesced(walk.forwards), elements);
}

std::optional<Windows> windows_of(const View& view, int first) {
  for (int space = view.rank() - first; 2 * space <= view.rank(); ++space) {
    if (std::optional<Windows> windows = windows_over(view, space)) return windows;
    if (view.shape[view.rank() - space - 1] != 1) break;
  }
  return std::nullopt;
}

}  // namespace wick::xla
