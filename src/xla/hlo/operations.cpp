#include "xla/hlo/operations.h"

#include <algorithm>

#include "support/error.h"

namespace wick::xla {
namespace {

/// Only bits can spell every float.
std::string literal_text(Literal literal) {
  if (literal.dtype == DType::Bool) return literal.bits != 0 ? "true" : "false";
  if (!is_float(literal.dtype)) return std::to_string(literal.bits);
  const uint64_t bits = literal.dtype == DType::F64
                            ? static_cast<uint64_t>(literal.bits)
                            : std::bit_cast<uint32_t>(static_cast<float>(literal.as_real()));
  return text("0x", std::hex, std::uppercase, bits);
}

}  // namespace

Tensor constant(Function& function, Literal literal) {
  const DType dtype = arithmetic_type(literal.dtype);
  const Tensor wide =
      function.add("stablehlo.constant", {}, dtype, {},
                   "value = dense<" + literal_text(literal) + "> : " + type_text(dtype, {}));
  return dtype == literal.dtype ? wide
                                : function.add("stablehlo.convert", {wide}, literal.dtype, {});
}

Tensor iota(Function& function, const Words& shape, int64_t axis) {
  return function.add("stablehlo.iota", {}, DType::I64, shape,
                      text("iota_dimension = ", axis, " : i64"));
}

Tensor reshape(const Tensor& x, const Words& shape) {
  return x.shape == shape ? x : x.function->add("stablehlo.reshape", {x}, x.dtype, shape);
}

Tensor transpose(const Tensor& x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  return x.function->add("stablehlo.transpose", {x}, x.dtype, permuted(x.shape, order),
                         "permutation = " + array_text(order));
}

Tensor broadcast(const Tensor& x, const Words& shape, const Axes& axes) {
  if (x.numel() == Tensor{.shape = shape}.numel()) return reshape(x, shape);
  return x.function->add("stablehlo.broadcast_in_dim", {x}, x.dtype, shape,
                         "broadcast_dimensions = " + array_text(axes));
}

Tensor reverse(const Tensor& x, const Axes& axes) {
  if (axes.empty()) return x;
  return x.function->add("stablehlo.reverse", {x}, x.dtype, x.shape,
                         "dimensions = " + array_text(axes));
}

Tensor slice(const Tensor& x, const Words& start, const Words& length, const Words& step) {
  if (length == x.shape) return x;
  Words limit(start.size());
  for (int i = 0; i < x.rank(); ++i) limit[i] = start[i] + (length[i] - 1) * step[i] + 1;
  return x.function->add("stablehlo.slice", {x}, x.dtype, length,
                         text("start_indices = ", array_text(start), ", limit_indices = ",
                              array_text(limit), ", strides = ", array_text(step)));
}

Tensor pad(const Tensor& x, const Tensor& fill, const Words& before, const Words& shape) {
  if (shape == x.shape) return x;
  Words after(shape.size());
  for (int i = 0; i < x.rank(); ++i) after[i] = shape[i] - before[i] - x.shape[i];
  return x.function->add(
      "stablehlo.pad", {x, fill}, x.dtype, shape,
      text("edge_padding_low = ", array_text(before), ", edge_padding_high = ", array_text(after),
           ", interior_padding = ", array_text(Words(shape.size()))));
}

Tensor concat(const Tensors& pieces, int64_t axis) {
  const Tensor& first = pieces[0];
  if (pieces.size() == 1) return first;
  Words shape = first.shape;
  for (int i = 1; i < count(pieces); ++i) shape[axis] += pieces[i].shape[axis];
  return first.function->add("stablehlo.concatenate", pieces, first.dtype, shape,
                             text("dimension = ", axis, " : i64"));
}

Tensor barrier(const Tensor& x) {
  return x.function->add("stablehlo.optimization_barrier", {x}, x.dtype, x.shape);
}

Tensor dynamic_slice(const Tensor& x, const Tensors& start, const Words& length) {
  return x.function->add("stablehlo.dynamic_slice", joined({x}, start), x.dtype, length,
                         "slice_sizes = " + array_text(length));
}

Tensor dynamic_update(const Tensor& base, const Tensor& piece, const Tensors& start) {
  if (piece.shape == base.shape) return piece;
  return base.function->add("stablehlo.dynamic_update_slice", joined({base, piece}, start),
                            base.dtype, base.shape);
}

}  // namespace wick::xla
