// Products of dequantized operands, as exact sums of bytes with the scales in the epilogue.

#include <utility>

#include "cpu/passes/dequantized.h"
#include "cpu/passes/packing.h"
#include "ir/dots.h"

namespace wick::packing {
namespace {

// No sum of so many products of bytes, or of their distances from a zero point, leaves 32 bits.
constexpr int64_t kLongestExactSum = 1 << 16;
// The same for the 24 bits of f32.
constexpr int64_t kLongestExactFloatSum = 1 << 8;
constexpr int64_t kLargestGroup = 1024;

/// With extent 1 wherever it only repeats.
Value compact(Value x) { return without_repeats(x, x.rank()); }

/// Whether it has one value along each of the axes from `first` up to `end`.
bool is_constant(const std::optional<Value>& x, int first, int end) {
  return !x || numel(part(compact(*x).shape(), first, end)) == 1;
}

Value scaled(Value x, const std::optional<Value>& first, const std::optional<Value>& second) {
  x = cast(x, DType::F32);
  if (!first && !second) return x;
  const Value one = cast(first ? *first : *second, DType::F32);
  return x * (first && second ? one * cast(*second, DType::F32) : one);
}

/// Whether `x` is the result of that operation with a constant for which `holds`.
template <typename Test>
bool is_limited(Value x, Arith limit, const Test& holds) {
  return x.node().op == Op::Arith && x.node().arith == limit && x.operand(1).known() &&
         holds(*x.operand(1).known());
}

/// Whether the bytes have been clamped to the numbers from 0 to 127.
bool has_seven_bits(Value x) {
  while (x.node().op == Op::View || (x.node().op == Op::Arith && x.node().arith == Arith::Cast))
    x = x.operand(0);
  return is_limited(x, Arith::Min, [](double high) { return high >= 0 && high < 128; }) &&
         is_limited(x.operand(0), Arith::Max, [](double low) { return low >= 0; });
}

/// The activations as the kernel reads them: `left - offset`.
struct Bytes {
  explicit Bytes(const Dequantized& x) : left(x.integers) {
    if (x.zero) offset = cast(compact(*x.zero), DType::I32);
  }

  /// For the target's dot products.
  Bytes(const Dequantized& x, const Target& target, bool meets_nibbles) : Bytes(x) {
    has_pairs = !target.has_byte_dots && target.has_byte_pairs() &&
                (meets_nibbles || (left.dtype() == DType::U8 && has_seven_bits(left)));
    const DType wanted = target.has_signed_dots() ? DType::I8 : DType::U8;
    if (!target.has_byte_dots && !has_pairs) {
      left = cast(left, DType::I16);
      if (offset) left = left - cast(*std::exchange(offset, std::nullopt), DType::I16);
    } else if (left.dtype() != wanted) {
      left = bitcast(left, wanted) ^ 128;
      const Value shift = left.like({DType::I32, wanted == DType::U8 ? 128 : -128});
      offset = offset ? *offset + shift : shift;
    }
  }

  int64_t form() const { return has_pairs ? kPairs : 0; }

  Value left;
  bool has_pairs = false;
  std::optional<Value> offset;
};

/// What a product takes for granted. It counts only once the product is made.
class Premises {
 public:
  explicit Premises(const Packer& packer) : packer_(packer) {}

  /// Weights are nearly always symmetric, though their zero points are stored.
  void has_no_zero_point(const Dequantized& weights) {
    if (weights.zero) add(equal(under_views(*weights.zero), 0));
  }
  void has_zero_point_in_range(const Dequantized& x) {
    if (!x.zero || x.zero->dtype() == x.integers.dtype()) return;
    const Value zero = under_views(*x.zero);
    add(equal(cast(cast(zero, x.integers.dtype()), zero.dtype()), zero));
  }
  void has_zero_point_of_seven_bits(const Dequantized& x) {
    if (x.zero) add((under_views(*x.zero) >= 0) & (under_views(*x.zero) <= 127));
  }
  void has_four_bits(Value weights) {
    weights = under_views(weights);
    add((weights >= -8) & (weights < 8));
  }

  /// Returns whether they may be assumed.
  bool adopt() const {
    if (packer_.assumptions == nullptr) return conditions_.empty();
    *packer_.assumptions = joined(*packer_.assumptions, conditions_);
    return true;
  }

 private:
  static Value under_views(Value x) {
    while (x.node().op == Op::View) x = x.operand(0);
    return x;
  }

  void add(Value condition) {
    const bool is_scalar = condition.rank() == 0;
    condition = reshape(reduce(Arith::Min, condition, all_axes(condition.rank())), {});
    conditions_.push_back(is_scalar ? condition : keep(condition));
  }

  const Packer& packer_;
  Values conditions_;
};

/// From [..., k, n] to [..., k / 32, n], if each block of 32 terms has one scale.
std::optional<Value> scales_of_blocks(Value scale) {
  const Shape batch = part(scale.shape(), 0, -2);
  const Extent depth = scale.size(-2);
  const Extent columns = scale.size(-1);
  for (int64_t group = kBlockTerms; group <= kLargestGroup; group += kBlockTerms) {
    if (depth.hint() % group != 0 || depth % group != 0) continue;
    const Value grouped = reshape(scale, joined(batch, {depth / group, group, columns}));
    if (view_of(grouped).strides.end()[-2] != 0) continue;
    return reshape(cast(slice(grouped, -2, 0, group / kBlockTerms), DType::F32),
                   joined(batch, {depth / kBlockTerms, columns}));
  }
  return std::nullopt;
}

std::optional<Value> nibble_matmul(Packer packer, Value a, const std::optional<Dequantized>& x,
                                   const Dequantized& w) {
  const std::optional<Value> scales = scales_of_blocks(*w.scale);
  if (!scales) return std::nullopt;
  Premises premises(packer);
  premises.has_no_zero_point(w);
  premises.has_four_bits(w.integers);
  if (x) premises.has_zero_point_in_range(*x);
  if (!premises.adopt()) return std::nullopt;
  packer.form = kNibbles;
  if (!x) return packer.word_matmul(a, as_nibbles(w.integers, *scales, a.dtype(), false));

  const Bytes bytes(*x, packer.target, true);
  const auto& [left, has_pairs, offset] = bytes;
  packer.form |= bytes.form();
  Value sums = packer.word_matmul(left, as_nibbles(w.integers, *scales, left.dtype(), has_pairs));
  if (offset) {
    const Shape blocks = joined(part(scales->shape(), 0, -1), {kBlockTerms, scales->size(-1)});
    const Value totals = sum(cast(reshape(w.integers, blocks), DType::F32), {-2});
    sums = sums -
           cast(*offset, DType::F32) * keep(sum(reshape(totals, scales->shape()) * *scales, {-2}));
  }
  return x->scale ? scaled(sums, compact(*x->scale), {}) : sums;
}

std::optional<Value> compact_scale(const Dequantized& x) {
  return x.scale ? compact(*x.scale) : x.scale;
}

/// Floats meet the bytes, which the kernel widens. Their scales wait for the epilogue.
std::optional<Value> widening_matmul(const Packer& packer, Value a, const Dequantized& w) {
  if (!is_float(a.dtype()) || (!w.scale && !w.zero)) return std::nullopt;
  Premises premises(packer);
  premises.has_no_zero_point(w);
  if (!premises.adopt()) return std::nullopt;
  const Value sums = packer.matmul(a, cast(w.integers, a.dtype()));
  return w.scale ? sums * cast(compact(*w.scale), a.dtype()) : sums;
}

Packer for_kept_weights(const Packer& packer) { return {packer.target, true, packer.assumptions}; }

}  // namespace

std::optional<Value> quantized_matmul(const Packer& given, Value a, Value b) {
  const std::optional<Dequantized> w = as_dequantized(b);
  if (!w) return std::nullopt;
  const int rank = a.rank();
  Packer packer = for_kept_weights(given);
  packer.original = w->integers;
  const bool suits_dots = w->integers.dtype() == DType::I8 && a.dtype() != DType::F64;
  std::optional<Dequantized> x = suits_dots ? as_dequantized(a) : std::nullopt;
  if (x && !(is_constant(x->zero, rank - 1, rank) && is_constant(x->scale, rank - 1, rank)))
    x.reset();
  if (!is_constant(w->scale, rank - 2, rank - 1))
    return suits_dots ? nibble_matmul(packer, a, x, *w) : std::nullopt;
  if (!x || (is_float(a.dtype()) && a.size(-1) > kLongestExactSum))
    return widening_matmul(given, a, *w);
  Premises premises(packer);
  premises.has_no_zero_point(*w);
  premises.has_zero_point_in_range(*x);
  if (!premises.adopt()) return std::nullopt;

  const Bytes bytes(*x, packer.target, false);
  packer.form = bytes.form();
  const Value weights = without_repeats(w->integers, rank - 2);
  Value sums = packer.word_matmul(bytes.left, as_words(weights, bytes.left.dtype()));
  if (bytes.offset) sums = sums - *bytes.offset * keep(sum(cast(weights, DType::I32), {-2}));
  return is_float(a.dtype()) ? scaled(sums, compact_scale(*x), compact_scale(*w)) : sums;
}

std::optional<Value> quantized_convolution(const Packer& given, const Node& node, Value map,
                                           Value weight) {
  const std::optional<Value> inside = inside_of_zeros(map);
  const std::optional<Dequantized> x = as_dequantized(inside.value_or(map));
  const std::optional<Dequantized> w = as_dequantized(weight);
  if (!x || !w || w->integers.dtype() != DType::I8 || map.dtype() != DType::F32)
    return std::nullopt;
  const int rank = map.rank();
  const bool has_words = !is_depthwise(weight.shape(), map.size(1));
  if (x->integers.size(0) != map.size(0) || !is_constant(x->zero, 0, rank) ||
      !is_constant(x->scale, 1, rank) || !is_constant(w->scale, 1, rank) ||
      numel(part(weight.shape(), 1)) > (has_words ? kLongestExactSum : kLongestExactFloatSum) ||
      (has_words && !suits_words(map, weight)))
    return std::nullopt;
  Packer packer = for_kept_weights(given);
  const Bytes bytes = has_words ? Bytes(*x, packer.target, false) : Bytes(*x);
  Premises premises(packer);
  premises.has_no_zero_point(*w);
  // It is also the padding.
  bytes.has_pairs ? premises.has_zero_point_of_seven_bits(*x)
                  : premises.has_zero_point_in_range(*x);
  if (!premises.adopt()) return std::nullopt;

  packer.form = bytes.form();
  const DType dtype = bytes.left.dtype();
  const Value offset = bytes.offset ? reshape(*bytes.offset, {}) : map.like({DType::I32, 0});
  const Value fill = cast(offset, dtype);
  Value sums = has_words ? word_convolution(packer, node, bytes.left, map, fill, w->integers)
                         : narrow_depthwise(packer, node, bytes.left, map, fill,
                                            cast(w->integers, DType::F32));
  if (bytes.offset) {
    const Value totals = keep(sum(cast(w->integers, sums.dtype()), part(all_axes(rank), 1)));
    sums = sums - cast(offset, sums.dtype()) * transpose(totals, 0, 1);
  }
  return scaled(sums, compact_scale(*x), w->scale ? transpose(*compact_scale(*w), 0, 1) : w->scale);
}

}  // namespace wick::packing
