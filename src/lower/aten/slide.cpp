#include "lower/aten/slide.h"

#include <tuple>

#include "lower/aten/resampling.h"

namespace wick {

bool Slide::is_mostly_padding() const {
  // Trimming the usual padding of small maps would take a program for each of their sizes. An
  // extent of 1 has one anyway.
  constexpr int64_t kWidestUsualPadding = 7;
  return (before > kWidestUsualPadding || extent == 1) && before >= extent;
}

Slide Slide::trimmed() const {
  // Of `length` things that lie `step` apart and each span `span` more: the first that meets the
  // map, and how many do.
  const auto live = [&](Extent length, Extent step, Extent span) {
    const Extent first = smaller(ceil_div(larger(before - span, 0), step), length - 1);
    const Extent last = smaller((before + extent - 1) / step, length - 1);
    return std::pair(first, larger(last - first + 1, 1));
  };
  Slide result = *this;
  std::tie(result.first_position, result.positions) =
      live(positions, stride, (taps - 1) * dilation);
  std::tie(result.first_tap, result.taps) = live(taps, dilation, (positions - 1) * stride);
  result.before = before - result.first_position * stride - result.first_tap * dilation;
  return result;
}

Value Slide::elements(Graph& graph) const {
  const Shape shape = {positions, taps};
  return broadcast(coordinate(graph, shape, 0) * scalar(graph, stride) +
                       coordinate(graph, shape, 1) * scalar(graph, dilation) -
                       scalar(graph, before),
                   shape);
}

Value Slide::gather(Value x, int64_t axis) const {
  return resample(x, axis, {reshape(elements(x.graph()), {1, positions * taps}), {}});
}

Slide Slide::gathered() const {
  return {positions * taps, positions, taps, taps, 1, 0, first_position, first_tap};
}

Shape each(const Slides& slides, Extent Slide::*field) {
  Shape values;
  for (const Slide& slide : slides) values.push_back(slide.*field);
  return values;
}

}  // namespace wick
