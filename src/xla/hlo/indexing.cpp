// Gathers and updates. The graph gives each element its own indices. StableHLO moves whole slices,
// so the axes on which the indices only repeat are found from their strides.

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "xla/hlo/arithmetic.h"
#include "xla/hlo/operations.h"
#include "xla/hlo/primitives.h"

namespace wick::xla {
namespace {

int64_t place_of(int64_t axis, const Axes& axes) {
  return std::ranges::find(axes, axis) - axes.begin();
}

/// The dimension numbers that a gather and a scatter share.
class Selection {
 public:
  /// The view has the axes of the elements, and then one for each index. A scatter must visit an
  /// axis even if nothing moves along it.
  Selection(const View& view, const Strideds& indices, bool visits_all)
      : view_(view), indices_(indices), rank_(view.rank() - count(indices)) {
    Words weights(view.rank());
    int64_t heaviest_index = 0;
    for (int axis = view.rank() - 1; axis >= 0; --axis) {
      weights[axis] = std::abs(view.strides[axis].hint());
      if (axis >= rank_) heaviest_index = std::max(heaviest_index, weights[axis]);
      if (axis < rank_ && !moves(axis)) weights[axis] = heaviest_index;
    }
    Axes sorted = all_axes(view.rank());
    std::ranges::stable_sort(sorted, std::greater<>(), [&](int64_t axis) { return weights[axis]; });
    for (const int64_t axis : sorted) {
      if (axis >= rank_ || moves(axis)) region.push_back(axis);
      if (axis >= rank_ || view.shape[axis] == 1) continue;
      const auto varies = [&](const Strided& index) { return index.moves_along(axis); };
      const bool is_listed = std::ranges::any_of(indices, varies) || (visits_all && !moves(axis));
      if (is_listed) listed_.push_back(axis);
      if (is_listed || moves(axis)) elements.push_back(axis);
    }
  }

  /// With the indices of each point along the last axis.
  Tensor index_vectors() const {
    Tensors columns;
    for (const Strided& index : indices_) {
      const Tensor column = index.tensor(listed_);
      columns.push_back(reshape(column, joined(column.shape, {1})));
    }
    return concat(columns, count(listed_));
  }

  /// For each of the elements.
  Tensor is_in_range(const Words& shape) const {
    std::optional<Tensor> all;
    for (int i = 0; i < count(indices_); ++i) {
      const Tensor index = indices_[i].tensor(listed_);
      const Tensor bound = filled(index, view_.shape[rank_ + i].hint());
      const Tensor fits =
          elementwise(Arith::And, {elementwise(Arith::Le, {filled(index, 0), index}),
                                   elementwise(Arith::Lt, {index, bound})});
      all = all ? elementwise(Arith::And, {*all, fits}) : fits;
    }
    Axes places;
    for (const int64_t axis : listed_) places.push_back(place_of(axis, elements));
    return broadcast(*all, shape, places);
  }

  /// The two operations have the same five lists under different names.
  std::string dimension_numbers(const std::array<std::string_view, 5>& names) const {
    Axes sliced, indexed, batched, batched_in_indices, index_map;
    for (const int64_t axis : region) {
      if (axis >= rank_) {
        indexed.push_back(place_of(axis, region));
      } else if (is_listed(axis)) {
        batched.push_back(place_of(axis, region));
        batched_in_indices.push_back(place_of(axis, listed_));
      } else {
        sliced.push_back(place_of(axis, elements));
      }
    }
    for (int axis = rank_; axis < view_.rank(); ++axis) index_map.push_back(place_of(axis, region));
    std::string numbers;
    const auto* name = names.begin();
    for (const Axes& list : {sliced, indexed, batched, batched_in_indices, index_map})
      numbers += text(*name++, " = ", list_text(list), ", ");
    return text(numbers, "index_vector_dim = ", listed_.size());
  }

  Words slice_sizes() const {
    Words sizes;
    for (const int64_t axis : region)
      sizes.push_back(axis >= rank_ || is_listed(axis) ? 1 : view_.shape[axis].hint());
    return sizes;
  }

  // The axes of the view that the indexed operand has, and that the elements have.
  Axes region;
  Axes elements;

 private:
  bool moves(int64_t axis) const { return view_.shape[axis] != 1 && view_.strides[axis] != 0; }
  bool is_listed(int64_t axis) const { return std::ranges::count(listed_, axis) > 0; }

  const View& view_;
  const Strideds& indices_;
  int rank_;
  Axes listed_;  // Those that the indices have.
};

/// Of that shape, from a tensor with some of its axes. It repeats along the others.
Strided spread(const Tensor& tensor, const Shape& shape, const Axes& axes) {
  const View dense = Strided::of(tensor).map;
  View map = View::constant(shape);
  for (int i = 0; i < count(axes); ++i) map.strides[axes[i]] = dense.strides[i];
  return {tensor, map};
}

Tensor overwritten(const Tensor& base, View target, Strided values, std::optional<Arith> combine) {
  Axes repeated;
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target.shape[axis] == 1 || target.strides[axis] != 0) continue;
    repeated.push_back(axis);
    if (!combine) values.map.offset += values.map.strides[axis] * (target.shape[axis] - 1);
    target.shape[axis] = 1;
  }
  if (!combine) return write(base, target, values);
  const Node combining{
      .op = Op::Arith, .dtype = base.dtype, .shape = target.shape, .arith = *combine};
  return write(base, target,
               print_arith(combining, {{base, target}, reduced(values, *combine, repeated)}));
}

Tensor scattered(const Tensor& base, View target, const Strided& values, Strideds indices,
                 std::optional<Arith> combine) {
  for (int i = 0; i < count(indices); ++i) {
    const int axis = values.map.rank() + i;
    if (target.shape[axis] == 1 || target.strides[axis] != 0) continue;
    // All indices that are in range select the same element.
    const Tensor index = indices[i].tensor();
    const Tensor bound = filled(index, std::exchange(target.shape[axis], 1).hint());
    indices[i] = Strided::of(
        elementwise(Arith::Select, {elementwise(Arith::Lt, {index, bound}),
                                    elementwise(Arith::Min, {index, filled(index, 0)}), bound}));
  }
  const Selection selection(target, indices, true);
  const View region = target.permuted(selection.region);
  const Tensor old = Strided{base, region}.tensor();
  const Tensor changed = base.function->add(
      "stablehlo.scatter", {old, selection.index_vectors(), values.tensor(selection.elements)},
      old.dtype, old.shape,
      text("scatter_dimension_numbers = #stablehlo.scatter<",
           selection.dimension_numbers({"update_window_dims", "inserted_window_dims",
                                        "input_batching_dims", "scatter_indices_batching_dims",
                                        "scatter_dims_to_operand_dims"}),
           '>'),
      combiner(combine, old.dtype));
  return write(base, region, Strided::of(changed));
}

}  // namespace

/// XLA clamps an index that is out of range, where the graph gives zero.
Strided print_gather(const Node& node, const Strideds& operands) {
  const Strided& source = operands[0];
  const Strideds indices = part(operands, 1);
  if (indices.empty()) return source;
  const Selection selection(source.map, indices, false);
  const Words shape = permuted(hints_of(node.shape), selection.elements);
  const Tensor gathered = source.source.function->add(
      "stablehlo.gather", {source.tensor(selection.region), selection.index_vectors()}, node.dtype,
      shape,
      text("dimension_numbers = #stablehlo.gather<",
           selection.dimension_numbers({"offset_dims", "collapsed_slice_dims",
                                        "operand_batching_dims", "start_indices_batching_dims",
                                        "start_index_map"}),
           ">, slice_sizes = ", array_text(selection.slice_sizes())));
  return spread(
      elementwise(Arith::Select, {selection.is_in_range(shape), gathered, filled(gathered, 0)}),
      node.shape, selection.elements);
}

Strided print_update(const Node& node, const Strideds& operands) {
  const Tensor base = operands[0].tensor();
  const auto combine = node.combines() ? std::optional(node.arith) : std::nullopt;
  return {operands.size() == 2
              ? overwritten(base, node.view(), operands[1], combine)
              : scattered(base, node.view(), operands[1], part(operands, 2), combine),
          View::contiguous(node.shape)};
}

}  // namespace wick::xla
