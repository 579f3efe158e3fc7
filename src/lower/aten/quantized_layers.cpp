// The quantized operators that the bridge records in place of torchao's and PT2E's.

#include <cfloat>

#include "lower/aten/shortcuts.h"
#include "lower/vocabulary.h"

namespace wick::shortcuts {
namespace {

Value real(Value x) { return cast(x, DType::F32); }
Value rounded(Value x) { return formula(Arith::Round, x); }

/// From [n, k] of integers, and [n, groups] of what they share.
Value dequantized_matrix(Value integers, Value scales, const OptionalValue& zeros) {
  const Extent groups = scales.size(1);
  Value steps = real(reshape(integers, {integers.size(0), groups, integers.size(1) / groups}));
  if (zeros) steps = steps - real(unsqueeze(*zeros, 2));
  return reshape(steps * real(unsqueeze(scales, 2)), integers.shape());
}

/// Each row through int8 and back. torchao computes some steps in `dtype`.
Value through_bytes(Value x, Activations activations, DType dtype) {
  const auto narrowed = [&](Value step) { return rounded_to(step, dtype); };
  const auto at_least_smallest = [&](Value scale) {
    return maximum(narrowed(scale), smallest_scale(activations, dtype));
  };
  const auto as_bytes = [](Value steps) {
    return real(cast(clamped(steps, -128, 127), DType::I8));
  };
  if (activations == Activations::Symmetric) {
    const Value scale = at_least_smallest(reduce(Arith::Max, abs(x), {-1}) / 127.5);
    return as_bytes(rounded(x * (1 / scale))) * scale;
  }
  const Value lowest = minimum(reduce(Arith::Min, x, {-1}), 0);
  const Value highest = maximum(reduce(Arith::Max, x, {-1}), 0);
  const Value scale = at_least_smallest(narrowed(highest - lowest) / 255);
  const Value zero = as_bytes(-128 - rounded(narrowed(lowest / scale)));
  return (as_bytes(narrowed(rounded(narrowed(x * narrowed(1 / scale))) + zero)) - zero) * scale;
}

/// [k, columns] of i8, from blocks that each hold k rows of `width` nibbles. Those in one byte are
/// neighbours, or else half a row apart.
Value unpacked(Value bytes, Extent depth, Extent width, bool are_neighbours) {
  const Extent blocks = 2 * bytes.numel() / depth / width;
  const int side = are_neighbours ? 3 : 2;
  bytes = unsqueeze(reshape(bytes, {blocks, depth, width / 2}), side);
  const Value shift = 4 * cast(coordinate(bytes.graph(), Shape(4, 2), side), DType::U8);
  const Value nibbles = bitcast((bytes >> shift) & 15, DType::I8) - 8;
  return reshape(transpose(nibbles, 0, 1), {depth, blocks * width});
}

}  // namespace

double smallest_scale(Activations activations, DType dtype) {
  return activations == Activations::Symmetric ? FLT_EPSILON
         : dtype == DType::F16                 ? 0x1p-14
                                               : FLT_MIN;
}

Results quantize(Call& call) {
  const Value steps =
      rounded(call.get<Value>(0) * real(call.get<Value>(1))) + real(call.get<Value>(2));
  const auto limit = [&](int position) { return static_cast<double>(call.get<int64_t>(position)); };
  return {cast(clamped(steps, limit(3), limit(4)), call.get<bool>(5) ? DType::I8 : DType::U8)};
}

Results dequantize(Call& call) {
  return {(real(call.get<Value>(0)) - real(call.get<Value>(2))) * real(call.get<Value>(1))};
}

Results dequantize_channels(Call& call) {
  const auto x = call.get<Value>(0);
  const Value scales = along(call.get<Value>(1), 0, x.rank());
  Value steps = cast(x, scales.dtype());
  if (const auto zeros = call.get<OptionalValue>(2))
    steps = steps - cast(along(*zeros, 0, x.rank()), scales.dtype());
  return {real(steps * scales)};
}

Results quantized_linear(Call& call) {
  const auto x = call.get<Value>(0, Promotion::Arithmetic);
  const Value weight =
      dequantized_matrix(call.get<Value>(1), call.get<Value>(2), call.get<OptionalValue>(3));
  const auto activations = static_cast<Activations>(call.get<int64_t>(5));
  const Shape rows = part(x.shape(), 0, -1);
  Value y = reshape(x, {numel(rows), x.size(-1)});
  if (activations != Activations::Floats) y = through_bytes(y, activations, call.common_type());
  y = matmul(y, transpose(weight));
  if (const auto bias = call.get<OptionalValue>(4)) y = y + real(*bias);
  return {reshape(y, joined(rows, {weight.size(0)}))};
}

// A weight is its nibble times a scale, plus an offset. The offsets meet the sums of their groups.
template <int block>
Results packed_int4_product(Call& call) {
  const auto x = call.get<Value>(0, Promotion::Arithmetic);
  const auto packed = call.get<Value>(1);
  const auto group = call.get<int64_t>(2);
  const auto table = call.get<Value>(3, Promotion::Arithmetic);
  require(x.rank() == 2 && packed.rank() == 2 && packed.dtype() == DType::U8 &&
          x.dtype() == DType::F32 && (group == 32 || group == 64 || group == 128 || group == 256));
  const Extent depth = x.size(1);
  const Extent columns = packed.size(0);
  require(x.numel() > 0 && columns > 0 && depth % group == 0 && columns % 16 == 0 &&
          2 * packed.size(1) == depth && table.shape() == Shape{depth / group, columns, 2});
  for (const int position : {0, 1, 3})
    require(View{call.view(position).shape, call.view(position).strides, 0}.is_contiguous());

  const Extent rest = columns % block;
  const Extent split = (columns - rest) * depth / 2;
  Values pieces;
  if (split > 0)
    pieces.push_back(unpacked(slice(flatten(packed), 0, 0, split), depth, block, false));
  if (rest > 0)
    pieces.push_back(
        unpacked(slice(flatten(packed), 0, split, rest * depth / 2), depth, rest, true));
  const auto field = [&](int which) {
    return reshape(slice(table, 2, which, 1), {depth / group, columns});
  };
  const Value weight =
      real(reshape(concat(pieces, 1), {depth / group, group, columns})) * unsqueeze(field(0), 1);
  const Value totals = sum(reshape(x, {x.size(0), depth / group, group}), {2});
  const Value offsets = matmul(reshape(totals, {x.size(0), depth / group}), field(1));
  return {matmul(x, reshape(weight, {depth, columns})) + offsets};
}

template Results packed_int4_product<32>(Call& call);
template Results packed_int4_product<64>(Call& call);

}  // namespace wick::shortcuts
