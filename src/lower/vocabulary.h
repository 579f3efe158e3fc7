// What lowerings are written with, beyond the graph's own operations.
#pragma once

#include "ir/build.h"
#include "lower/call.h"

namespace wick {

/// Thrown for arguments that eager rejects or warns of. The call then runs on eager's kernel at
/// once, and the user gets eager's own message.
struct Rejected {};

inline void require(bool condition) {
  if (!condition) throw Rejected();
}

/// The axis that a `dim` argument names. A scalar has an axis 0, as in eager.
int64_t axis_of(int64_t dim, int rank);
/// The axes of a reduction, of which none or an empty list means all. A scalar has none.
Axes reduced_axes(const std::optional<Axes>& dims, int rank);
/// Drops the axes that a reduction has left with extent 1, unless `keepdim`.
Value squeezed(Value reduced, const Axes& axes, bool keepdim);
/// The number of elements that a reduction over `axes` combines.
Extent terms_of(Value x, const Axes& axes);

/// A mean that cannot overflow, and that is exact if all terms are equal. Their deviations from it
/// are then zero, where a norm would magnify any rounding. It reduces `axes`, and then `later`.
Value centre_of(Value x, const Axes& axes, const Axes& later = {});

/// An argument that gives one number for every axis, or one for each.
Shape per_axis(const Shape& numbers, int axes);
Shape per_axis(const Axes& numbers, int axes);

/// A number of the same dtype as `model`.
inline Value number_like(Value model, double number) { return lift(model, number); }
/// `x` with only the precision of `dtype`, for what eager's kernel keeps in a 16-bit float.
inline Value rounded_to(Value x, DType dtype) { return cast(cast(x, dtype), x.dtype()); }
inline Value extent_like(Value model, Extent extent) {
  return scalar(model.graph(), extent, model.dtype());
}
/// A result that the operator does not give, as for a false entry of an `output_mask`.
inline Value absent() { return {}; }

/// `x` as a vector that broadcasts along axis `axis` of a tensor of rank `rank`.
Value along(Value x, int64_t axis, int rank);
Value reversed(Value x, const Axes& axes);
/// Sums a gradient down to the shape that was broadcast to it.
Value sum_to(Value x, const Shape& shape);

inline Value logistic(Value x) { return 1 / (1 + exp(-x)); }
inline Value clamped(Value x, double low, double high) { return minimum(maximum(x, low), high); }

/// `source` at `index` along `axis`. The index broadcasts against `shape`, the result's, and the
/// other axes of the source are cut down to that shape.
Value take_along(Value source, int64_t axis, Value index, const Shape& shape);
/// The reverse: `base` with `values` written, or combined, at `index` along `axis`.
Value put_along(Value base, int64_t axis, Value index, Value values,
                std::optional<Arith> combine = {});
/// An index tensor as i64. The program fails unless it is below `bound` and not negative, or,
/// if it `wraps`, at least `-bound`.
Value checked_index(Value index, Extent bound, bool wraps = false);

}  // namespace wick
