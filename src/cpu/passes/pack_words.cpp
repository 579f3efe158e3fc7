// Operands in the forms of ir/dots.h, and products of bfloat16.

#include "cpu/passes/packing.h"
#include "ir/dots.h"

namespace wick::packing {
namespace {

// Weights that change are packed in each run, which so many rows repay. Adjacent terms that lie
// side by side take longest, as they are gathered.
constexpr int64_t kRowsWorthPairing = 64;
constexpr int64_t kRowsWorthGathering = 256;

/// From [..., k, n] to [..., k / length, n]. `field` gives each term's bits, in their place.
template <typename Field>
Value merged_rows(Value b, int length, const Field& field) {
  const Extent rows = b.size(-2) / length;
  Value merged = field(slice(b, -2, 0, rows, length), 0);
  for (int i = 1; i < length; ++i) merged = merged | field(slice(b, -2, i, rows, length), i);
  return merged;
}

}  // namespace

Value padded_to_multiple(Value x, int axis, int multiple) {
  Shape after(-axis, 0);
  after[0] = round_up<Extent>(x.size(axis), multiple) - x.size(axis);
  return pad(x, Shape(-axis, 0), after, x.like({x.dtype(), 0}));
}

Value as_words(Value b, DType left) {
  const int bits = 8 * size_of(b.dtype());
  const int terms = terms_per_word(left);
  return merged_rows(padded_to_multiple(b, -2, terms), terms, [&](Value term, int position) {
    if (is_half(term.dtype())) term = bitcast(term, DType::I16);
    return (cast(term, word_type(left)) & ((1 << bits) - 1)) << (bits * position);
  });
}

Value as_nibbles(Value b, Value scales, DType left, bool has_pairs) {
  const Value rows = merged_rows(b, kNibblesPerWord, [&](Value term, int position) {
    return (cast(term, DType::I32) & 15) << bit_of_nibble(position, left);
  });
  // The kernel takes each nibble at the top of its field, unless pairs of those would leave 16
  // bits.
  if (is_dotted(left) && !has_pairs) scales = scales / (1 << (8 * size_of(left) - 4));
  const Shape batch = part(b.shape(), 0, -2);
  const Extent blocks = scales.size(-2);
  const Value both = concat({reshape(rows, joined(batch, {blocks, kBlockRows - 1, b.size(-1)})),
                             unsqueeze(bitcast(scales, DType::I32), -2)},
                            -2);
  return reshape(both, joined(batch, {blocks * kBlockRows, b.size(-1)}));
}

Value Packer::word_matmul(Value a, Value rows) const {
  const Shape shape = joined(part(a.shape(), 0, -1), {rows.size(-1)});
  const Value distinct = without_repeats(a, a.rank() - 2);
  a = copy(padded_to_multiple(distinct, -1, terms_per_word(a.dtype())));
  a = broadcast(a, joined(part(shape, 0, -1), {a.size(-1)}));
  return reshape(with_packed(Op::Contract, a, unsqueeze(rows, -3), a.rank() - 1, kRowsOfKeptMatrix),
                 shape);
}

std::optional<Value> bfloat16_matmul(Packer packer, Value a, Value b) {
  if (!packer.target.prefers_bfloat16_dots || a.dtype() != DType::F32) return std::nullopt;
  a = before_widening(a);
  b = before_widening(b);
  const int64_t fewest_rows = packer.is_invariant                     ? 0
                              : view_of(b).strides.back().hint() == 1 ? kRowsWorthPairing
                                                                      : kRowsWorthGathering;
  if (a.dtype() != DType::BF16 || b.dtype() != DType::BF16 || a.size(-2).hint() < fewest_rows)
    return std::nullopt;
  packer.original = b;
  return packer.word_matmul(a, as_words(without_repeats(b, b.rank() - 2), a.dtype()));
}

}  // namespace wick::packing
