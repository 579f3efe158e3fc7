// StableHLO's operations that move data. Those that would change nothing are not written.
#pragma once

#include "ir/view.h"
#include "xla/hlo/function.h"

namespace wick::xla {

/// A scalar.
Tensor constant(Function& function, Literal literal);
/// Each element's index along the axis.
Tensor iota(Function& function, const Words& shape, int64_t axis);

Tensor reshape(const Tensor& x, const Words& shape);
/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor transpose(const Tensor& x, const Axes& order);
/// Axis `i` of `x` becomes axis `axes[i]` of the result. They are in ascending order.
Tensor broadcast(const Tensor& x, const Words& shape, const Axes& axes = {});
Tensor reverse(const Tensor& x, const Axes& axes);
Tensor slice(const Tensor& x, const Words& start, const Words& length, const Words& step);
Tensor pad(const Tensor& x, const Tensor& fill, const Words& before, const Words& shape);
Tensor concat(const Tensors& pieces, int64_t axis);

/// XLA computes it where it stands, and knows nothing of its values afterwards.
Tensor barrier(const Tensor& x);

/// These two take a scalar for each axis as the start.
Tensor dynamic_slice(const Tensor& x, const Tensors& start, const Words& length);
Tensor dynamic_update(const Tensor& base, const Tensor& piece, const Tensors& start);

}  // namespace wick::xla
