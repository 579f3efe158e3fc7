#include "lower/aten/window.h"

#include <tuple>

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
    if (ceil_mode) last = smaller(last, (extents_[i] + before_[i] - 1) / stride_[i]);
    positions_.push_back(last + 1);
    after_.push_back(last * stride_[i] + reach - extents_[i] - before_[i]);
    padded_after_.push_back(!ceil_mode             ? before_[i]
                            : is_steady(after_[i]) ? after_[i]
                                                   : before_[i] + stride_[i] - 1);
  }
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
  return stride_ == size_ && dilation_ == Shape(space(), 1) && before_ == none &&
         coincide(after_, none);
}

bool Window::pads_at_most_half() const {
  for (int i = 0; i < space(); ++i) {
    if (2 * before_[i] > size_[i]) return false;
  }
  return true;
}

Slide Window::slide(int axis) const {
  return {extents_[axis], positions_[axis], size_[axis],
          stride_[axis],  dilation_[axis],  before_[axis]};
}

Value Window::over(Value x, Literal fill) const {
  Shape size = size_, before = before_, after = padded_after_;
  for (int i = 0; i < space(); ++i) {
    if (!slide(i).is_mostly_padding()) continue;
    Slide live = slide(i);
    live.taps = slide(i).trimmed().taps;
    live.before = live.before - slide(i).trimmed().first_tap * live.dilation;
    std::tie(size[i], before[i], after[i]) = std::tuple(live.taps, live.before, live.after());
  }
  return windows(pad(x, before, after, x.like(fill)), x.rank() - space(), positions_, size, stride_,
                 dilation_);
}

Value Window::patches(Value x) const {
  Slides slides;
  Shape after = padded_after_;
  for (int i = 0; i < space(); ++i) {
    slides.push_back(slide(i));
    if (!slides[i].is_mostly_padding() || !slides[i].is_sparse()) continue;
    x = slides[i].gather(x, i - space());
    slides[i] = slides[i].gathered();
    after[i] = 0;
  }
  return windows(pad(x, each(slides, &Slide::before), after, number_like(x, 0)), x.rank() - space(),
                 positions_, size_, each(slides, &Slide::stride), each(slides, &Slide::dilation));
}

Value Window::coverage(Graph& graph, bool counts_padding) const {
  const auto number = [&](Extent extent) { return scalar(graph, extent); };
  Value covered = number(1);
  for (int i = 0; i < space(); ++i) {
    const Extent margin = counts_padding ? before_[i] : 0;
    if (before_[i] <= margin && is_surely_less(after_[i], margin + 1)) {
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
  // The candidates are the windows that span an element, or its taps, whichever are fewer.
  const Extent spanning = dilation_[axis] * (size_[axis] - 1) / stride_[axis] + 1;
  const bool goes_by_taps = size_[axis] < spanning;
  const Shape shape = {goes_by_taps ? size_[axis] : spanning, extents_[axis]};
  const Value place = coordinate(graph, shape, 1) + number(before_);
  const Value candidate = coordinate(graph, shape, 0);
  const Value position =
      broadcast(goes_by_taps ? (place - candidate * number(dilation_)) / number(stride_)
                             : place / number(stride_) - candidate,
                shape);
  const Value distance = place - position * number(stride_);
  const Value offset = goes_by_taps ? broadcast(candidate, shape) : distance / number(dilation_);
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
