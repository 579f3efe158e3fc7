// A value of the graph, as a view that has yet to be taken of a tensor.
//
// Views fold into one another, and an operation works in the order that its operands' elements
// have. So a chain of convolutions stays channels-last, and a transposed matrix is never moved.
#pragma once

#include "ir/view.h"
#include "xla/hlo/function.h"

namespace wick::xla {

struct Strided {
  /// The tensor, in its own shape.
  static Strided of(const Tensor& tensor);
  /// Of that shape, from a tensor that has the elements with the axes in that order.
  static Strided of(const Tensor& tensor, const Shape& shape, const Axes& order);
  static Strided counting(Function& function, const Shape& shape);

  Strided viewed(const View& outer) const;
  /// The axes that the order leaves out are held at 0.
  Strided permuted(const Axes& order) const { return {source, map.permuted(order), is_counting}; }
  bool moves_along(int64_t axis) const { return map.shape[axis] != 1 && map.strides[axis] != 0; }

  /// Takes the view.
  Tensor tensor() const;
  Tensor tensor(const Axes& order) const { return permuted(order).tensor(); }

  Tensor source;
  View map;
  /// The source is 0, 1, 2, ..., and has not been written.
  bool is_counting = false;
};

using Strideds = std::vector<Strided>;

/// The order of axes in which to combine values of one rank. Scalars among them do not count.
Axes common_order(const Strideds& values);

/// `base`, in any shape, with the values at the positions of the target. Along an axis that does
/// not move, the first value is written.
Tensor write(const Tensor& base, const View& target, const Strided& values);

}  // namespace wick::xla
