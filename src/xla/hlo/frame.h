// StableHLO has no strides. This finds the reshape and the slice that do what a view does.
#pragma once

#include "ir/view.h"

namespace wick::xla {

/// The elements that a view reaches, in the order of their positions.
struct Walk {
  explicit Walk(const View& view);

  /// Whether each axis steps over all that the later ones reach, so that nothing is met twice.
  bool is_nested() const;

  /// The view's axes that move, from the longest stride to the shortest.
  Axes axes;
  /// The places in that list of those that run backwards.
  Axes reversed;
  /// Over those axes, with positive strides.
  View forwards;
};

/// A shape for the source, in which the view is a strided slice.
struct Frame {
  Words shape, start, length, step;
};

/// The source has that many elements.
std::optional<Frame> frame_of(const Walk& walk, int64_t elements);

/// A view as windows that slide over a nested one. Its last axes are the offsets within a window,
/// and as many before those are the windows' positions.
struct Windows {
  View under;
  /// For each axis of `under`.
  Words size, stride, dilation;
};

/// The windows have the axes from `first` on, and perhaps some of extent 1 before those.
std::optional<Windows> windows_of(const View& view, int first);

}  // namespace wick::xla
