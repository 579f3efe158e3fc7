#include "aten/reductions.h"

#include <cmath>

namespace wick {
namespace {

/// The extreme along `dim`, and the index of its first occurrence. A NaN beats every number.
Results extreme_with_index(Arith combine, Value x, int64_t dim) {
  if (x.rank() == 0) x = flatten(x);
  const Value extreme = reduce(combine, x, {dim});
  const Value index = coordinate(x.graph(), x.shape(), dim);
  const Value is_hit = equal(x, extreme) | is_nan(x);
  return {extreme, reduce(Arith::Min,
                          where(is_hit, index, index.like(Literal::highest(DType::I64))), {dim})};
}

Value index_of_extreme(Arith combine, Value x, std::optional<int64_t> dim) {
  return extreme_with_index(combine, dim ? x : flatten(x), dim.value_or(0))[1];
}

/// Here an empty list of dims means none.
Value reduce_truth(Arith combine, Value x, const std::optional<Axes>& dims) {
  return reduce(combine, cast(x, DType::Bool), dims ? *dims : all_axes(x.rank()));
}

Value reduce_all(Arith combine, Value x) {
  return reshape(reduce(combine, x, all_axes(x.rank())), {});
}

/// Integers accumulate in i64, unless the caller has named a type.
Value accumulable(Value x, bool has_dtype) {
  return is_float(x.dtype()) || has_dtype ? x : cast(x, DType::I64);
}

/// In f64 as in eager, so that a deviation can be finite where its square is not.
struct Moments {
  Moments(Value x, const std::optional<Axes>& dims, OptionalValue correction, bool keepdim) {
    const Axes axes = reduced_axes(dims, x.rank());
    const Extent terms = terms_of(x, axes);
    const double lost = correction ? correction->known().value() : 1;
    require(x.numel() != 0 && std::abs(lost) < 0x1p53 && terms > static_cast<int64_t>(lost));
    const Value wide = cast(x, DType::F64);
    // Equal numbers of a narrower type have an exact sum already.
    const Value centre = x.dtype() == DType::F64 ? centre_of(x, axes) : wick::mean(wide, axes);
    const Value offsets = wide - centre;
    const Value spread = sum(offsets * offsets, axes) / (extent_like(wide, terms) - lost);
    const auto finished = [&](Value v) { return squeezed(cast(v, x.dtype()), axes, keepdim); };
    mean = finished(centre);
    variance = finished(spread);
    deviation = finished(sqrt(spread));
  }

  Value mean;
  Value variance;
  Value deviation;
};

Value p_norm(Value x, double p, const Axes& axes) {
  if (p == 0) return sum(cast(unequal(x, 0), x.dtype()), axes);
  if (p == 1) return sum(abs(x), axes);
  if (p == 2) return sqrt(sum(x * x, axes));
  require(terms_of(x, axes) != 0 || (p > 0 && p < INFINITY));
  if (std::isinf(p)) return reduce(p > 0 ? Arith::Max : Arith::Min, abs(x), axes);
  return formula(Arith::Pow, sum(formula(Arith::Pow, abs(x), p), axes), 1 / p);
}

}  // namespace

Value aten::sum_over(Value x, const std::optional<Axes>& dims, bool /*keepdim*/) {
  return sum(x, reduced_axes(dims, x.rank()));
}

Value aten::mean_over(Value x, const std::optional<Axes>& dims, bool /*keepdim*/) {
  return mean(x, reduced_axes(dims, x.rank()));
}

Value aten::amax(Value x, const Axes& dims, bool /*keepdim*/) {
  return reduce(Arith::Max, x, reduced_axes(dims, x.rank()));
}

Value aten::amin(Value x, const Axes& dims, bool /*keepdim*/) {
  return reduce(Arith::Min, x, reduced_axes(dims, x.rank()));
}

Results aten::max_with_index(Value x, int64_t dim, bool /*keepdim*/) {
  return extreme_with_index(Arith::Max, x, dim);
}
Results aten::min_with_index(Value x, int64_t dim, bool /*keepdim*/) {
  return extreme_with_index(Arith::Min, x, dim);
}
Value aten::argmax(Value x, std::optional<int64_t> dim, bool /*keepdim*/) {
  return index_of_extreme(Arith::Max, x, dim);
}
Value aten::argmin(Value x, std::optional<int64_t> dim, bool /*keepdim*/) {
  return index_of_extreme(Arith::Min, x, dim);
}

Value aten::all(Value x) { return reduce_truth(Arith::Min, x, std::nullopt); }
Value aten::all(Value x, int64_t dim, bool /*keepdim*/) {
  return reduce_truth(Arith::Min, x, Axes{dim});
}
Value aten::all(Value x, const std::optional<Axes>& dims, bool /*keepdim*/) {
  return reduce_truth(Arith::Min, x, dims);
}
Value aten::any(Value x) { return reduce_truth(Arith::Max, x, std::nullopt); }
Value aten::any(Value x, int64_t dim, bool /*keepdim*/) {
  return reduce_truth(Arith::Max, x, Axes{dim});
}
Value aten::any(Value x, const std::optional<Axes>& dims, bool /*keepdim*/) {
  return reduce_truth(Arith::Max, x, dims);
}

Value aten::cumsum(Value x, int64_t dim) { return scan(Arith::Add, x, dim); }
Value aten::cumprod(Value x, int64_t dim) { return scan(Arith::Mul, x, dim); }

Value aten::max_of_all(Value x) {
  require(x.numel() != 0);
  return reduce_all(Arith::Max, x);
}

Value aten::min_of_all(Value x) {
  require(x.numel() != 0);
  return reduce_all(Arith::Min, x);
}

Results aten::aminmax(Value x, std::optional<int64_t> dim, bool keepdim) {
  require(x.numel() != 0 || dim);
  const Axes dims = dim ? Axes{*dim} : Axes{};
  return {amin(x, dims, keepdim), amax(x, dims, keepdim)};
}

Value aten::product_of_all(Value x, std::optional<int64_t> dtype) {
  return reduce_all(Arith::Mul, accumulable(x, dtype.has_value()));
}

Value aten::product_over(Value x, int64_t dim, bool /*keepdim*/) {
  return reduce(Arith::Mul, x, {dim});
}

Value aten::nansum(Value x, const std::optional<Axes>& dims, bool keepdim,
                   std::optional<int64_t> dtype) {
  // A conversion to integers would already have turned NaNs into numbers.
  require(is_float(x.dtype()) || !dtype);
  const Axes axes = reduced_axes(dims, x.rank());
  return squeezed(sum(accumulable(where(is_nan(x), 0, x), false), axes), axes, keepdim);
}

Value aten::count_nonzero(Value x, const Axes& dims) {
  const Axes axes = reduced_axes(dims, x.rank());
  return squeezed(sum(cast(unequal(x, 0), DType::I64), axes), axes, false);
}

Value aten::trace(Value x) {
  require(x.rank() == 2);
  const Value diagonal = view(x, {{std::min(x.size(0), x.size(1))}, {x.size(1) + 1}, 0});
  return reduce_all(Arith::Add, accumulable(diagonal, false));
}

Value aten::var(Value x, const std::optional<Axes>& dims, OptionalValue correction, bool keepdim) {
  return Moments(x, dims, correction, keepdim).variance;
}

Value aten::deviation(Value x, const std::optional<Axes>& dims, OptionalValue correction,
                      bool keepdim) {
  return Moments(x, dims, correction, keepdim).deviation;
}

Results aten::var_mean(Value x, const std::optional<Axes>& dims, OptionalValue correction,
                       bool keepdim) {
  const Moments moments(x, dims, correction, keepdim);
  return {moments.variance, moments.mean};
}

Results aten::std_mean(Value x, const std::optional<Axes>& dims, OptionalValue correction,
                       bool keepdim) {
  const Moments moments(x, dims, correction, keepdim);
  return {moments.deviation, moments.mean};
}

Value aten::norm(Value x, OptionalValue p, const Axes& dims, bool /*keepdim*/) {
  return p_norm(x, p ? p->known().value() : 2, reduced_axes(dims, x.rank()));
}

Value aten::linalg_vector_norm(Value x, Value ord, const std::optional<Axes>& dims,
                               bool /*keepdim*/) {
  const Axes axes = reduced_axes(dims, x.rank());
  const double p = ord.known().value();
  // The norm of one number must not overflow on the way.
  return p_norm(x, p != 0 && terms_of(x, axes) == 1 ? 1 : p, axes);
}

}  // namespace wick
