// The transpose of a convolution: from its narrow map back to its wide one.
#pragma once

#include "lower/aten/slide.h"

namespace wick {

/// `narrow` is [n, out, positions...], and `weight` [out, c / groups, taps...]. It gives
/// [n, c, extents...]. No work is spent on the zeros between strides, and however long those are,
/// the graph stays small.
Value transposed_convolution(Value narrow, Value weight, const Slides& slides, Extent groups);

}  // namespace wick
