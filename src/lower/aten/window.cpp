#include "lower/aten/window.h"

namespace wick {

Window::Window(const Shape& extents, const Axes& size, const Axes& stride, const Axes& padding,
               const Axes& dilation, bool ceil_mode)
    : size_(per_axis(size, count(extents))),
      stride_(stride.empty() ? size_ : per_axis(stride, space())),
      before_(per_axis(padding, space())),
      dilation_(per_axis(dilation, space())),
      extents_(extents) {
  for (int i = 0; i < space(); ++i) {
    require(size_[i] > 0 && stride_[i] > 0 && dilation_[i] > 0 && before_[i] >= 0);
    const Extent reach = dilation_[i] * (size_[i] - 1) + 1;
    const Extent room = extents_[i] + 2 * before_[i] - reach + (ceil_mode ? stride_[i] - 1 : 0);
    require(room >= 0 && extents_[i] > 0);
    Extent last = room / stride_[i];
    // No window starts in the trailing padding.
    if (ceil_mode && last * stride_[i] >= extents_[i] + before_[i]) last = last - 1;
    positions_.push_back(last + 1);
    after_.push_back(last * stride_[i] + reach - extents_[i] - before_[i]);
  }
  padded_after_ = ceil_mode ? after_ : before_;
}

Window Window::tiling(const Shape& extents, const Shape& positions) {
  Window window;
  for (int i = 0; i < count(extents); ++i) window.size_.push_back(extents[i] / positions[i]);
  window.stride_ = window.size_;
  window.before_ = window.after_ = window.padded_after_ = Shape(extents.size(), 0);
  window.dilation_ = Shape(extents.size(), 1);
  window.extents_ = extents;
  window.positions_ = positions;
  return window;
}

bool Window::is_tiling() const {
  const Shape none(space(), 0);
  return stride_ == size_ && dilation_ == Shape(space(), 1) && before_ == none && after_ == none;
}

bool Window::pads_at_most_half() const {
  for (int i = 0; i < space(); ++i) {
    if (2 * before_[i] > size_[i]) return false;
  }
  return true;
}

Value Window::over(Value x, Literal fill) const {
  return windows(pad(x, before_, padded_after_, x.like(fill)), x.rank() - space(), positions_,
                 size_, stride_, dilation_);
}

Value Window::coverage(Graph& graph, bool counts_padding) const {
  const auto number = [&](Extent extent) { return scalar(graph, extent); };
  Value covered = number(1);
  for (int i = 0; i < space(); ++i) {
    const Extent margin = counts_padding ? before_[i] : 0;
    if (before_[i] <= margin && after_[i] <= margin) {
      covered = covered * number(size_[i]);
      continue;
    }
    const Value start = coordinate(graph, positions_, i) * number(stride_[i]) - number(before_[i]);
    covered = covered * (minimum(start + number(size_[i]), number(extents_[i] + margin)) -
                         maximum(start, number(-margin)));
  }
  return covered;
}

Window::Holders Window::holders(Graph& graph, int axis) const {
  const auto number = [&](const Shape& numbers) { return scalar(graph, numbers[axis]); };
  const Shape shape = {dilation_[axis] * (size_[axis] - 1) / stride_[axis] + 1, extents_[axis]};
  const Value place = coordinate(graph, shape, 1) + number(before_);
  const Value position = broadcast(place / number(stride_) - coordinate(graph, shape, 0), shape);
  const Value distance = place - position * number(stride_);
  const Value offset = distance / number(dilation_);
  const Value holds = equal(offset * number(dilation_), distance) & (offset < number(size_)) &
                      (position < number(positions_));
  return {where(holds, position, -1), offset};
}

Window::Holders Window::holders(Graph& graph) const {
  Holders all{scalar(graph, 0), scalar(graph, 0)};
  for (int i = 0; i < space(); ++i) {
    const Holders one = holders(graph, i);
    Shape shape(2 * extents_.size(), 1);
    shape[i] = one.position.size(0);
    shape[space() + i] = extents_[i];
    const Value position = reshape(one.position, shape);
    all = {where(position < 0, -1, all.position * scalar(graph, positions_[i]) + position),
           all.offset * scalar(graph, size_[i]) + reshape(one.offset, shape)};
  }
  const Shape shape = joined({numel(part(all.position.shape(), 0, space()))}, extents_);
  return {reshape(all.position, shape), reshape(all.offset, shape)};
}

}  // namespace wick
