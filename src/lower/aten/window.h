// A window that slides over the trailing axes of a tensor.
#pragma once

#include "lower/aten/slide.h"

namespace wick {

class Window {
 public:
  /// `extents` are those of the axes that it slides over. An empty `stride` means `size`.
  Window(const Shape& extents, const Axes& size, const Axes& stride, const Axes& padding,
         const Axes& dilation, bool ceil_mode);
  /// Windows that cover each element once. The positions must divide the extents.
  static Window tiling(const Shape& extents, const Shape& positions);

  int space() const { return count(size_); }
  const Shape& extents() const { return extents_; }
  const Shape& size() const { return size_; }
  const Shape& positions() const { return positions_; }
  bool is_tiling() const;
  bool pads_at_most_half() const;

  /// [leading..., positions..., window...], with `fill` outside. It may leave out the taps that
  /// meet nothing else.
  Value over(Value x, Literal fill) const;
  /// The same with all the taps, and zeros outside.
  Value patches(Value x) const;
  /// How many elements each window covers, with or without the padding.
  Value coverage(Graph& graph, bool counts_padding) const;

  /// The windows that hold an element, and where in them it is. Where a candidate does not hold
  /// it, `position` is negative.
  struct Holders {
    Value position;
    Value offset;
  };
  /// Along one axis: [candidate, extent].
  Holders holders(Graph& graph, int axis) const;
  /// [candidate, extents...], with positions and offsets that count through all axes.
  Holders holders(Graph& graph) const;

 private:
  Window() = default;

  Slide slide(int axis) const;

  Shape size_, stride_, before_, dilation_;
  Shape extents_, positions_, after_;
  /// At least `after_`. Where it can be, it is the same for odd and even extents.
  Shape padded_after_;
};

}  // namespace wick
