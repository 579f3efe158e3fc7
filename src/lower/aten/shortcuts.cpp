#include "lower/aten/shortcuts.h"

#include "aten/arithmetic.h"
#include "aten/normalization.h"
#include "aten/products.h"
#include "aten/reductions.h"
#include "aten/sorting.h"

#include <cmath>

namespace wick::shortcuts {
namespace {

OptionalValue operand(Call& call, int position) {
  return call.get<OptionalValue>(position, Promotion::Arithmetic);
}

}  // namespace

Results linear(Call& call) {
  const Value x = *operand(call, 0);
  const Value weight = *operand(call, 1);
  const Shape rows = part(x.shape(), 0, -1);
  Value y = aten::mm(reshape(x, {numel(rows), x.size(-1)}), transpose(weight, 0, 1));
  if (const OptionalValue bias = operand(call, 2)) y = y + *bias;
  return {reshape(y, joined(rows, {weight.size(0)}))};
}

Results batch_norm(Call& call) {
  const Value x = *operand(call, 0);
  return aten::native_batch_norm(x, operand(call, 1), operand(call, 2), operand(call, 3),
                                 operand(call, 4), false, number_like(x, 0), call.get<double>(7),
                                 call.common_type());
}

Results adam(Call& call) {
  int position = 0;
  const auto next = [&] { return operand(call, position++); };
  Value parameter = *next();
  Value grad = *next();
  Value average = *next();
  Value square = *next();
  if (const OptionalValue kept = next()) parameter = parameter * *kept;
  if (const OptionalValue penalty = next()) grad = grad + *penalty * parameter;
  average = aten::lerp(average, grad, *next());
  square = square * *next();
  square = aten::addcmul(square, grad, grad, *next());
  Value spread = sqrt(square) / *next();
  spread = spread + *next();
  return {aten::addcdiv(parameter, average, spread, *next()), average, square};
}

Results grouped_product(Call& call) {
  const Value rows = *operand(call, 0);
  const Value ends = cast(call.get<Value>(2), DType::I64);
  const Value starts = pad(ends, {1}, {-1}, number_like(ends, 0));
  check((starts <= ends) & (ends <= extent_like(ends, rows.size(0))));
  return {ragged_matmul(rows, *operand(call, 1), ends)};
}

Results race(Call& call) {
  const Value weights = *operand(call, 0);
  check((weights >= 0) & (weights < INFINITY));
  check(reduce(Arith::Max, weights, {-1}) > 0);
  const Value speeds = rounded_to(weights / *operand(call, 1), call.common_type());
  const auto samples = call.get<int64_t>(2);
  return {samples == 1 ? aten::argmax(speeds, -1, true)
                       : aten::topk(speeds, samples, -1, true, true)[1]};
}

}  // namespace wick::shortcuts
