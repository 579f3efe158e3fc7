// Matrix products and convolutions.

#include "support/error.h"
#include "xla/hlo/operations.h"
#include "xla/hlo/primitives.h"

namespace wick::xla {
namespace {

std::string precision_text(Precision precision) {
  const char* name = precision == Precision::Full ? "HIGHEST" : "DEFAULT";
  return text("precision_config = [#stablehlo<precision ", name, ">, #stablehlo<precision ", name,
              ">]");
}

/// One operand of a product: its shared axes, and then its own and the summed one.
struct Factor {
  Factor(const Strided& x, const Axes& shared, const Axes& own, int64_t summed) {
    const auto stride = [&](int64_t axis) { return std::abs(x.map.strides[axis].hint()); };
    const bool sums_first = stride(summed) > stride(own.back()) && x.moves_along(own.back());
    summed_place = count(shared) + (sums_first ? 0 : count(own));
    tensor = x.tensor(joined(shared, sums_first ? joined({summed}, own) : joined(own, {summed})));
  }

  Tensor tensor;
  int64_t summed_place;
};

/// Such as `[b, 0, 1, f]`.
std::string labels(const char* before, int space, const char* after) {
  return text('[', before, join(all_axes(space)), after, ']');
}

}  // namespace

/// Along a batch axis on which one operand repeats, the other has more rows or columns.
Strided print_matmul(const Node& node, const Strideds& operands, Precision precision) {
  const int batch = count(node.shape) - 2;
  Axes shared, rows, columns;
  for (int axis = 0; axis < batch; ++axis) {
    (!operands[1].moves_along(axis)   ? rows
     : !operands[0].moves_along(axis) ? columns
                                      : shared)
        .push_back(axis);
  }
  rows.push_back(batch);
  columns.push_back(batch + 1);
  const Factor left(operands[0], shared, rows, batch + 1);
  const Factor right(operands[1], shared, columns, batch);
  const Axes order = joined(joined(shared, rows), columns);
  const std::string batched = list_text(all_axes(count(shared)));
  return Strided::of(
      left.tensor.function->add(
          "stablehlo.dot_general", {left.tensor, right.tensor}, node.dtype,
          permuted(hints_of(node.shape), order),
          text("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = ", batched,
               ", rhs_batching_dimensions = ", batched, ", lhs_contracting_dimensions = [",
               left.summed_place, "], rhs_contracting_dimensions = [", right.summed_place, "]>, ",
               precision_text(precision))),
      node.shape, order);
}

/// Maps are channels-last, and weights have their window first, which all of XLA's targets take
/// without moving them. A correlation is a convolution that sums over the batch, with the gradient
/// as its window, and with stride and dilation swapped.
Strided print_convolution(const Node& node, const Padded& input, const Strided& other,
                          Precision precision) {
  const bool correlates = node.op == Op::Correlation;
  const int space = count(node.shape) - 2;
  const Axes spatial = part(all_axes(2 + space), 2);
  const Axes map_order = joined(joined({0}, spatial), {1});
  const Axes weight_order = joined(spatial, {1, 0});
  const Words stride = node.axes(correlates ? "dilation" : "stride");
  const Words dilation = node.axes(correlates ? "stride" : "dilation");

  Strided inside = input.inside;
  const Words before = part(input.before, 2);
  Words after(space);
  for (int i = 0; i < space; ++i) {
    Extent& extent = inside.map.shape[2 + i];
    const Extent reach =
        (node.shape[2 + i] - 1) * stride[i] + (other.map.shape[2 + i] - 1) * dilation[i] + 1;
    after[i] = (reach - before[i] - extent).hint();
    // Less than a stride to spare gives no further result, and needs no slice.
    if (after[i] <= -stride[i]) extent += after[i];
    after[i] = std::max<int64_t>(after[i], 0);
  }
  const Extent groups = inside.map.shape[1] / (correlates ? node.shape : other.map.shape)[1];
  const std::string dimensions =
      correlates ? text(labels("f, ", space, ", b"), 'x', labels("i, ", space, ", o"), "->",
                        labels("", space, ", b, f"))
                 : text(labels("b, ", space, ", f"), 'x', labels("", space, ", i, o"), "->",
                        labels("b, ", space, ", f"));
  const Axes& order = correlates ? weight_order : map_order;
  const Strided result = Strided::of(
      inside.source.function->add(
          "stablehlo.convolution",
          {inside.tensor(map_order), other.tensor(correlates ? map_order : weight_order)},
          node.dtype, permuted(hints_of(node.shape), order),
          text("dimension_numbers = #stablehlo.conv<", dimensions, ">, window_strides = ",
               array_text(stride), ", padding = ", padding_text(before, after), ", rhs_dilation = ",
               array_text(dilation), ", feature_group_count = ", correlates ? 1 : groups,
               " : i64, batch_group_count = ", correlates ? groups : 1, " : i64, ",
               precision_text(precision))),
      node.shape, order);
  // A weight's gradient is about to meet the weight and the optimizer's state, in their order.
  return correlates ? Strided::of(result.tensor()) : result;
}

}  // namespace wick::xla
