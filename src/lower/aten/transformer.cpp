// The operators that nn.TransformerEncoderLayer and nn.MultiheadAttention use for inference.

#include "aten/transformer.h"

#include <cmath>

#include "aten/activations.h"
#include "aten/attention.h"
#include "aten/normalization.h"
#include "aten/products.h"

namespace wick {
namespace {

/// The values of a `mask_type` argument.
enum MaskType : uint8_t { kByQueryAndKey, kByBatchAndKey, kFull };

Value linear(Value x, Value weight, Value bias) {
  require(weight.rank() == 2 && weight.size(1) == x.size(-1) &&
          bias.shape() == Shape{weight.size(0)});
  const Shape leading = part(x.shape(), 0, -1);
  const Value rows = matmul(reshape(x, {numel(leading), x.size(-1)}), transpose(weight)) + bias;
  return reshape(rows, joined(leading, {weight.size(0)}));
}

/// From [batch, position, feature] to [batch, head, position, feature of the head].
Value split_heads(Value x, int64_t heads) {
  require(heads > 0 && x.size(2) % heads == 0);
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

Value third(Value x, int64_t axis, int which) {
  return slice(x, axis, x.size(axis) / 3 * which, x.size(axis) / 3);
}

Value rescaled(Value query) { return query * (1 / sqrt(extent_like(query, query.size(-1)))); }

Value activated(Value x, bool uses_gelu) {
  return uses_gelu ? aten::gelu(x, "none") : aten::relu(x);
}

}  // namespace

Value aten::addmm_activation(Value x, Value a, Value b, Value beta, Value alpha, bool uses_gelu) {
  return activated(addmm(x, a, b, beta, alpha), uses_gelu);
}

Value aten::masked_softmax(Value x, Value mask, std::optional<int64_t> dim,
                           std::optional<int64_t> mask_type) {
  require(mask.dtype() == DType::Bool && x.rank() > 0);
  require(!mask_type || (mask_type >= kByQueryAndKey && mask_type <= kFull));
  if (mask.rank() != 2 || x.rank() != 4 || mask_type.value_or(kFull) == kFull) {
    require(mask.shape() == x.shape());
  } else if (mask_type == kByBatchAndKey) {
    require(mask.shape() == Shape{x.size(0), x.size(3)});
    mask = reshape(mask, {x.size(0), 1, 1, x.size(3)});
  } else {
    require(mask.shape() == part(x.shape(), 2));
  }
  return softmax(where(mask, -INFINITY, x), axis_of(dim.value_or(-1), x.rank()), false);
}

Value aten::masked_softmax_backward(Value grad, Value y, Value mask, std::optional<int64_t> dim) {
  require(mask.dtype() == DType::Bool && y.rank() > 0 && mask.shape() == y.shape() &&
          grad.shape() == y.shape());
  const Value overlap = sum(where(mask, 0, grad * y), {axis_of(dim.value_or(-1), y.rank())});
  return where(mask, 0, y * (grad - overlap));
}

Results aten::transform_bias_rescale_qkv(Value qkv, Value bias, int64_t heads) {
  require(qkv.rank() == 3 && qkv.size(2) % 3 == 0 && bias.shape() == Shape{qkv.size(2)});
  const auto piece = [&](int which) {
    return split_heads(third(qkv, 2, which) + third(bias, 0, which), heads);
  };
  return {rescaled(piece(0)), piece(1), piece(2)};
}

Results aten::native_multi_head_attention(Value query, Value key, Value value, int64_t features,
                                          int64_t heads, Value qkv_weight, Value qkv_bias,
                                          Value out_weight, Value out_bias, OptionalValue mask,
                                          bool needs_weights, bool averages_weights,
                                          std::optional<int64_t> mask_type) {
  require(query.rank() == 3 && query.numel() > 0 && query.size(2) == features &&
          key.shape() == query.shape() && value.shape() == query.shape() &&
          qkv_weight.shape() == Shape{3 * features, features} &&
          qkv_bias.shape() == Shape{3 * features});
  const auto projected = [&](Value x, int which) {
    return split_heads(linear(x, third(qkv_weight, 0, which), third(qkv_bias, 0, which)), heads);
  };
  const Value q = projected(query, 0);
  const Value k = projected(key, 1);
  const Value v = projected(value, 2);
  const auto merged = [&](Value mixed) {
    return linear(reshape(transpose(mixed, 1, 2), query.shape()), out_weight, out_bias);
  };
  if (!mask && !needs_weights) return {merged(attention(q, k, v, 0, false, {}, {})[0]), absent()};

  // A float mask is not added to the scores: it hides those where it is not zero.
  const Value scores = matmul(rescaled(q), transpose(k));
  const Value weights = mask ? masked_softmax(scores, cast(*mask, DType::Bool), -1, mask_type)
                             : softmax(scores, -1, false);
  const Value shown = averages_weights ? squeezed(mean(weights, {1}), {1}, false) : weights;
  return {merged(matmul(weights, v)), needs_weights ? shown : absent()};
}

Value aten::transformer_encoder_layer_fwd(Value x, int64_t features, int64_t heads,
                                          Value qkv_weight, Value qkv_bias, Value out_weight,
                                          Value out_bias, bool uses_gelu, bool norms_first,
                                          double eps, Value norm_weight_1, Value norm_bias_1,
                                          Value norm_weight_2, Value norm_bias_2, Value up_weight,
                                          Value up_bias, Value down_weight, Value down_bias,
                                          OptionalValue mask, std::optional<int64_t> mask_type,
                                          DType common) {
  const auto residual = [&](Value input, Value weight, Value bias, const auto& block) {
    const auto normalized = [&](Value y) {
      return native_layer_norm(y, {features}, weight, bias, eps, common)[0];
    };
    return norms_first ? input + block(normalized(input)) : normalized(input + block(input));
  };
  x = residual(x, norm_weight_1, norm_bias_1, [&](Value y) {
    return native_multi_head_attention(y, y, y, features, heads, qkv_weight, qkv_bias, out_weight,
                                       out_bias, mask, false, false, mask_type)[0];
  });
  return residual(x, norm_weight_2, norm_bias_2, [&](Value y) {
    return linear(activated(linear(y, up_weight, up_bias), uses_gelu), down_weight, down_bias);
  });
}

}  // namespace wick
