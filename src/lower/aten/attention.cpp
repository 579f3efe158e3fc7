#include "aten/attention.h"

namespace wick {
namespace {

/// The operands in the form of Op::Attention.
struct Heads {
  Heads(Value q, Value k, Value v, double dropout_p, OptionalValue given_mask,
        std::optional<double> given_scale)
      : key(k), value(v) {
    require(dropout_p == 0 && q.rank() == 4 && k.shape() == v.shape() && k.rank() == 4);
    require(q.numel() > 0 && k.numel() > 0 && q.size(0) == k.size(0) &&
            q.size(1) % k.size(1) == 0 && q.size(3) == k.size(3));
    require(!given_mask || given_mask->rank() == 2 || given_mask->rank() == 4);
    query = grouped(q);
    scale = given_scale ? number_like(q, *given_scale) : 1 / sqrt(extent_like(q, q.size(3)));
    if (given_mask)
      mask = {grouped(broadcast(*given_mask, joined(part(q.shape(), 0, 3), {k.size(2)})))};
  }

  /// Splits the query heads by the key head that they share.
  Value grouped(Value x) const {
    return reshape(x,
                   joined({key.size(0), key.size(1), x.size(1) / key.size(1)}, part(x.shape(), 2)));
  }

  Value fused(Op op, bool is_causal, const Values& more, Extent length) const {
    return query.graph().add({.op = op,
                              .dtype = query.dtype(),
                              .shape = {query.numel() + length},
                              .immediate = is_causal},
                             joined(joined({query, key, value, scale}, more), mask));
  }

  Value query, key, value, scale;
  Values mask;
};

/// The part of a flat result, from `start` on, that holds a tensor like `model` with its heads
/// inside its positions.
Value part_like(Value flat, Extent start, Value model) {
  return transpose(reshape(slice(flat, 0, start, model.numel()), transpose(model, 1, 2).shape()), 1,
                   2);
}

}  // namespace

Results aten::attention(Value query, Value key, Value value, double dropout_p, bool is_causal,
                        OptionalValue mask, std::optional<double> scale) {
  const Heads heads(query, key, value, dropout_p, mask, scale);
  const Shape rows = part(query.shape(), 0, 3);
  const Value flat = heads.fused(Op::Attention, is_causal, {}, numel(rows));
  return {part_like(flat, 0, query), reshape(slice(flat, 0, query.numel(), numel(rows)), rows)};
}

Results aten::attention_backward(Value grad, Value query, Value key, Value value, Value out,
                                 Value logsumexp, double dropout_p, bool is_causal,
                                 OptionalValue mask, std::optional<double> scale) {
  const Heads heads(query, key, value, dropout_p, mask, scale);
  const Shape rows = part(query.shape(), 0, 3);
  require(grad.shape() == query.shape() && out.shape() == query.shape() &&
          logsumexp.shape() == rows);
  const Value offset = reshape(sum(grad * out, {-1}), rows);
  const Value flat = heads.fused(
      Op::AttentionGradient, is_causal,
      {heads.grouped(grad), heads.grouped(logsumexp), heads.grouped(offset)}, 2 * key.numel());
  return {part_like(flat, 0, query), part_like(flat, query.numel(), key),
          part_like(flat, query.numel() + key.numel(), value)};
}

}  // namespace wick
