#include "aten/sorting.h"

namespace wick {
namespace {

// Each thread has scratch memory for a row.
constexpr int64_t kLongestRow = 1 << 20;

/// Integers in the order that eager sorts in: NaNs are highest, and the two zeros are equal.
Value keys_of(Value x) {
  const DType dtype = size_of(x.dtype()) == 8 ? DType::I64 : DType::I32;
  if (!is_float(x.dtype())) return cast(x, dtype);
  x = cast(x, arithmetic_type(x.dtype()));
  const Value magnitude = bitcast(abs(x), dtype);
  return where(is_nan(x), x.like(Literal::highest(dtype)), where(x < 0, -magnitude, magnitude));
}

Results first_in_order(Value x, int64_t dim, std::optional<Extent> wanted, bool is_descending) {
  if (x.rank() == 0) x = flatten(x);
  const int64_t axis = axis_of(dim, x.rank());
  if (x.size(axis) > kLongestRow) throw NotLowered();
  const Value keys = keys_of(move_axis(x, axis, -1));
  const Value positions = move_axis(
      positions_of_lowest(is_descending ? ~keys : keys, wanted.value_or(x.size(axis))), -1, axis);
  return {take_along(x, axis, positions, positions.shape()), positions};
}

}  // namespace

Results aten::sort(Value x, std::optional<bool> /*stable*/, int64_t dim, bool descending) {
  return first_in_order(x, dim, {}, descending);
}

Results aten::topk(Value x, Extent k, int64_t dim, bool largest, bool /*sorted*/) {
  return first_in_order(x, dim, k, largest);
}

}  // namespace wick
