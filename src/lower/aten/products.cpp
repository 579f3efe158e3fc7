#include "aten/products.h"

namespace wick {
namespace {

/// With beta = 0, eager ignores `x`, NaNs included.
Value scaled_sum(Value x, Value product, Value beta, Value alpha) {
  x = broadcast(x, product.shape());
  return where(equal(beta, 0), product * alpha, product * alpha + x * beta);
}

}  // namespace

Value aten::mm(Value a, Value b) {
  return is_float(a.dtype()) || a.dtype() == DType::I32 ? matmul(a, b) : summed_products(a, b);
}

Value aten::addmm(Value x, Value a, Value b, Value beta, Value alpha) {
  return scaled_sum(x, mm(a, b), beta, alpha);
}

Value aten::addmv(Value x, Value matrix, Value vector, Value beta, Value alpha) {
  return scaled_sum(x, flatten(sum(matrix * vector, {1})), beta, alpha);
}

Value aten::dot(Value a, Value b) {
  require(a.rank() == 1 && a.shape() == b.shape());
  return reshape(sum(a * b, {0}), {});
}

// The batch joins the inner axis, which leaves one product.
Value aten::addbmm(Value x, Value a, Value b, Value beta, Value alpha) {
  require(a.rank() == 3 && b.rank() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1));
  const Extent depth = b.size(0) * b.size(1);
  require(depth != 0 || is_float(x.dtype()));
  return addmm(x, reshape(transpose(a, 0, 1), {a.size(1), depth}), reshape(b, {depth, b.size(2)}),
               beta, alpha);
}

Value aten::addr(Value x, Value column, Value row, Value beta, Value alpha, DType common) {
  require(column.rank() == 1 && row.rank() == 1);
  const auto factor = [&](Value number) {
    require(number.dtype() == DType::I64 || number.dtype() == x.dtype() ||
            (is_float(number.dtype()) && is_float(x.dtype())));
    return cast(cast(number, common), x.dtype());
  };
  return scaled_sum(x, unsqueeze(column, 1) * row, factor(beta), factor(alpha));
}

Value aten::linalg_cross(Value a, Value b, int64_t dim) {
  const auto minor = [&](int i, int j) {
    return slice(a, dim, i, 1) * slice(b, dim, j, 1) - slice(a, dim, j, 1) * slice(b, dim, i, 1);
  };
  return concat({minor(1, 2), minor(2, 0), minor(0, 1)}, dim);
}

}  // namespace wick
