#include "xla/hlo/strided.h"

#include <algorithm>

#include "support/error.h"
#include "xla/hlo/arithmetic.h"
#include "xla/hlo/frame.h"
#include "xla/hlo/operations.h"

namespace wick::xla {
namespace {

Tensor positions(Function& function, const View& view) {
  const Words shape = hints_of(view.shape);
  Tensor total = broadcast(constant(function, {DType::I64, view.offset.hint()}), shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t stride = view.strides[axis].hint();
    const Tensor index = iota(function, shape, axis);
    const Tensor term =
        stride == 1 ? index : elementwise(Arith::Mul, {index, filled(index, stride)});
    total = axis == 0 && view.offset == 0 ? term : elementwise(Arith::Add, {total, term});
  }
  return total;
}

Tensor flatten(const Tensor& x) { return reshape(x, {x.numel()}); }

/// The elements of a walk.
Tensor read(const Tensor& source, const Walk& walk) {
  const Words shape = hints_of(walk.forwards.shape);
  if (const std::optional<Frame> frame = frame_of(walk, source.numel())) {
    return reshape(slice(reshape(source, frame->shape), frame->start, frame->length, frame->step),
                   shape);
  }
  return source.function->add(
      "stablehlo.gather", {flatten(source), positions(*source.function, walk.forwards)},
      source.dtype, shape,
      text("dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = ",
           "[0], index_vector_dim = ", shape.size(), ">, slice_sizes = array<i64: 1>"));
}

}  // namespace

Strided Strided::of(const Tensor& tensor) {
  return {tensor, View::contiguous({tensor.shape.begin(), tensor.shape.end()})};
}

Strided Strided::of(const Tensor& tensor, const Shape& shape, const Axes& order) {
  return {tensor, View::contiguous(wick::permuted(shape, order)).permuted(inverse(order))};
}

Strided Strided::counting(Function& function, const Shape& shape) {
  return {{.function = &function, .dtype = DType::I64}, View::contiguous(shape), true};
}

Strided Strided::viewed(const View& outer) const {
  if (numel(outer.shape) == 0) return {source, View::constant(outer.shape), is_counting};
  if (std::optional<View> both = compose(outer, map))
    return {source, std::move(*both), is_counting};
  return {tensor(), outer};
}

Tensor Strided::tensor() const {
  const Words shape = hints_of(map.shape);
  if (numel(map.shape) == 0) return broadcast(constant(*source.function, {source.dtype}), shape);
  if (!is_counting && numel(map.shape) == source.numel() && map.is_contiguous())
    return reshape(source, shape);
  const Walk walk(map);
  const Tensor walked =
      is_counting ? positions(*source.function, walk.forwards) : read(source, walk);
  Axes order = all_axes(count(walk.axes));
  std::ranges::sort(order, {}, [&](int64_t place) { return walk.axes[place]; });
  return broadcast(transpose(reverse(walked, walk.reversed), order), shape,
                   wick::permuted(walk.axes, order));
}

Axes common_order(const Strideds& values) {
  Axes best;
  std::pair<int64_t, bool> highest = {-1, false};
  for (const Strided& value : values) {
    if (value.map.rank() == 0) continue;
    Axes order = value.map.memory_order();
    // An unusual order is a convolution's, and the next one will want it too.
    const std::pair<int64_t, bool> rank = {numel(Walk(value.map).forwards.shape).hint(),
                                           !std::ranges::is_sorted(order)};
    if (rank <= highest) continue;
    highest = rank;
    best = std::move(order);
  }
  return best;
}

Tensor write(const Tensor& base, const View& target, const Strided& values) {
  Function& function = *base.function;
  const Walk walk(target);
  const Tensor piece = reverse(values.tensor(walk.axes), walk.reversed);
  const std::optional<Frame> frame = frame_of(walk, base.numel());
  if (frame && std::ranges::count(frame->step, 1) == count(frame->step)) {
    Tensors start;
    for (const int64_t index : frame->start)
      start.push_back(constant(function, {DType::I64, index}));
    return dynamic_update(reshape(base, frame->shape), reshape(piece, frame->length), start);
  }
  return function.add(
      "stablehlo.scatter", {flatten(base), positions(function, walk.forwards), piece}, base.dtype,
      {base.numel()},
      text("scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], ",
           "scatter_dims_to_operand_dims = [0], index_vector_dim = ", piece.rank(), '>'),
      combiner({}, base.dtype));
}

}  // namespace wick::xla
