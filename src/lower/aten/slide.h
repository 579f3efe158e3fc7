// How a window slides along one axis of a map, and how to spare it the padding that it skips.
#pragma once

#include "lower/vocabulary.h"

namespace wick {

/// Tap `j` of position `o` lies on element `o * stride + j * dilation - before` of the map.
struct Slide {
  Extent extent, positions, taps, stride, dilation, before;
  /// What `trimmed` has dropped from the front.
  Extent first_position = 0, first_tap = 0;

  /// From the first tap of the first position to the last of the last.
  Extent reach() const { return (positions - 1) * stride + (taps - 1) * dilation + 1; }
  /// The padding at the end that is reached. It is negative if the map's end is not.
  Extent after() const { return reach() - extent - before; }

  /// Otherwise it is not worth avoiding.
  bool is_mostly_padding() const;
  /// Without the outer positions and taps that only ever meet padding. At least one of each stays.
  Slide trimmed() const;
  /// Whether the padded axis would be longer than all the windows side by side.
  bool is_sparse() const { return positions * taps + extent < reach(); }

  /// [positions, taps]: the element of each, which is out of range in the padding.
  Value elements(Graph& graph) const;
  /// `x` with the windows along `axis` side by side, and zeros for the padding.
  Value gather(Value x, int64_t axis) const;
  /// The slide over the result of `gather`.
  Slide gathered() const;
};

using Slides = std::vector<Slide>;

/// One field of each.
Shape each(const Slides& slides, Extent Slide::*field);

}  // namespace wick
