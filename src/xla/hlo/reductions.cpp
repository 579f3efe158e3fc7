// Reductions, pools, scans and sorts.

#include <algorithm>

#include "support/error.h"
#include "xla/hlo/arithmetic.h"
#include "xla/hlo/frame.h"
#include "xla/hlo/operations.h"
#include "xla/hlo/primitives.h"

namespace wick::xla {
namespace {

Tensor identity_for(const Tensor& x, Arith combine) {
  return constant(*x.function, identity_of(combine, x.dtype));
}

Tensor reduce_window(const Tensor& x, Arith combine, const Words& shape,
                     const std::string& attributes) {
  return x.function->add("stablehlo.reduce_window", {x, identity_for(x, combine)}, x.dtype, shape,
                         attributes, combiner(combine, x.dtype));
}

/// Windows that do not overlap are also a plain reduction of a reshape, as is any sum of rows. XLA
/// has its own ways with pools, so those are told by their origin.
std::optional<Windows> pooled_windows(const Node& node, const Strided& x) {
  const Axes axes = node.axes("axes");
  if (axes.empty() || numel(x.map.shape) == 0 ||
      (Walk(x.map).is_nested() && node.origin.find("pool") == std::string_view::npos))
    return std::nullopt;
  const int first = static_cast<int>(std::ranges::min(axes));
  if (numel(part(node.shape, first)) != 1) return std::nullopt;
  return windows_of(x.map, first);
}

}  // namespace

Strided reduced(const Strided& x, Arith combine, const Axes& axes) {
  if (axes.empty()) return x;
  const Axes order = x.map.memory_order();
  Shape shape = x.map.shape;
  Axes places;
  Words kept;
  for (int place = 0; place < count(order); ++place) {
    Extent& extent = shape[order[place]];
    if (std::ranges::count(axes, order[place]) == 0) {
      kept.push_back(extent.hint());
    } else {
      places.push_back(place);
      extent = 1;
    }
  }
  const Tensor terms = x.tensor(order);
  return Strided::of(terms.function->add("stablehlo.reduce", {terms, identity_for(terms, combine)},
                                         terms.dtype, kept, "dimensions = " + array_text(places),
                                         combiner(combine, terms.dtype)),
                     shape, order);
}

Strided print_reduce(const Node& node, const Strided& x) {
  const std::optional<Windows> windows = pooled_windows(node, x);
  if (!windows) return reduced(x, node.arith, node.axes("axes"));
  const Axes order = windows->under.memory_order();
  const auto list = [&](const Words& numbers) { return array_text(permuted(numbers, order)); };
  const Shape shape = part(node.shape, 0, count(order));
  const Tensor pooled =
      reduce_window(Strided{x.source, windows->under, x.is_counting}.tensor(order), node.arith,
                    permuted(hints_of(shape), order),
                    text("window_dimensions = ", list(windows->size), ", window_strides = ",
                         list(windows->stride), ", window_dilations = ", list(windows->dilation)));
  return Strided::of(pooled, shape, order).viewed(View::contiguous(node.shape));
}

/// XLA knows this form, and turns it into a tree.
Strided print_scan(const Node& node, const Strided& x) {
  const Axes order = x.map.memory_order();
  const Tensor terms = x.tensor(order);
  const int64_t axis = inverse(order)[node.axes("axis")[0]];
  const Words none(order.size());
  Words size(order.size(), 1);
  Words before = none;
  size[axis] = terms.shape[axis];
  before[axis] = size[axis] - 1;
  return Strided::of(reduce_window(terms, node.arith, terms.shape,
                                   text("window_dimensions = ", array_text(size),
                                        ", padding = ", padding_text(before, none))),
                     node.shape, order);
}

Strided print_sort(const Node& node, const Strided& x) {
  const Tensor keys = x.tensor();
  const Tensor positions = iota(*keys.function, keys.shape, 1);
  const std::string key = type_text(keys.dtype, {});
  const std::string order =
      text("^bb0(%a: ", key, ", %b: ", key, ", %i: tensor<i64>, %j: tensor<i64>): ",
           "%c = \"stablehlo.compare\"(%a, %b) {comparison_direction = "
           "#stablehlo<comparison_direction LT>} : (",
           key, ", ", key, ") -> tensor<i1> \"stablehlo.return\"(%c) : (tensor<i1>) -> ()");
  const Tensors both = {keys, positions};
  const Tensor sorted = keys.function->add_all("stablehlo.sort", both, both,
                                               "dimension = 1 : i64, is_stable = true", order)[1];
  return Strided::of(slice(sorted, {0, 0}, hints_of(node.shape), {1, 1}));
}

}  // namespace wick::xla
