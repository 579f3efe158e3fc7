// The vocabulary that lowerings and passes build graphs with. Axes may be negative.
#pragma once

#include "ir/graph.h"
#include "ir/operators.h"

namespace wick {

int64_t wrap_axis(int64_t axis, int rank);

// Sources.
Value constant(Graph& graph, Literal literal);
Value full(Graph& graph, const Shape& shape, Literal literal);
Value zeros(Graph& graph, const Shape& shape, DType dtype);
Value iota(Graph& graph, Extent length);
/// Each element's index along `axis`, shaped to broadcast against `shape`.
Value coordinate(Graph& graph, const Shape& shape, int64_t axis);
/// An extent as a scalar that follows it from shape to shape.
Value scalar(Graph& graph, Extent extent, DType dtype = DType::I64);

// Index maps. A view of a view becomes one view where it can, and one that changes nothing, none.
Value view(Value x, const View& map);
/// The view that `x` is of its source, or the identity if `x` is no view.
View view_of(Value x);
/// What `x` is a view of, or `x` itself.
Value source_of(Value x);
/// `x` cut down to extent 1 along those of its first `axes` axes that it only repeats along.
Value without_repeats(Value x, int axes);
Value reshape(Value x, const Shape& shape);
Value flatten(Value x);
Value broadcast(Value x, const Shape& shape);
Shape broadcast_shape(const Values& values);
Value permute(Value x, const Axes& order);
Value transpose(Value x, int64_t a = -2, int64_t b = -1);
Value move_axis(Value x, int64_t from, int64_t to);
Value unsqueeze(Value x, int64_t axis);
Value slice(Value x, int64_t axis, Extent start, Extent length, Extent step = 1);
/// Slides a window over the axes from `first` on. They become the window's positions, and the
/// offsets within the window are appended as new axes.
Value windows(Value x, int first, const Shape& positions, const Shape& window, const Shape& stride,
              const Shape& dilation);

// Elementwise; operators.h has the rest. Operands broadcast against each other.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
inline Value abs(Value x) { return formula(Arith::Abs, x); }
inline Value sqrt(Value x) { return formula(Arith::Sqrt, x); }
inline Value exp(Value x) { return formula(Arith::Exp, x); }
inline Value expm1(Value x) { return formula(Arith::Expm1, x); }
inline Value log(Value x) { return formula(Arith::Log, x); }
inline Value log1p(Value x) { return formula(Arith::Log1p, x); }
inline Value tanh(Value x) { return formula(Arith::Tanh, x); }
inline Value erf(Value x) { return formula(Arith::Erf, x); }

// Rearrangement.
/// `source` has the result's axes, then one for each index. The indices are i64 and broadcast.
Value gather(Value source, const Values& indices);
/// Negative amounts crop. `before` and `after` cover the trailing axes.
Value pad(Value x, const Shape& before, const Shape& after, Value fill);
Value concat(const Values& pieces, int64_t axis);
/// See Op::Update. `target` has the axes of `values`, then one for each index.
Value update(Value base, const View& target, Value values, const Values& indices = {},
             std::optional<Arith> combine = {});

// Reductions keep their axes, with extent 1.
Value reduce(Arith combine, Value x, const Axes& axes);
inline Value sum(Value x, const Axes& axes) { return reduce(Arith::Add, x, axes); }
Value mean(Value x, const Axes& axes);
Value scan(Arith combine, Value x, int64_t axis);
/// See Op::Sort. The rows run along the last axis.
Value positions_of_lowest(Value keys, Extent how_many);

Value matmul(Value a, Value b);
/// The same as a reduction, which takes any type.
Value summed_products(Value a, Value b);
/// See Op::RaggedMatmul.
Value ragged_matmul(Value a, Value b, Value ends);
Value convolve(Value x, Value weight, const Shape& stride, const Shape& dilation);
/// The gradient of the weight, whose shape is `shape`. The input may have positions to spare.
Value correlate(Value x, Value gradient, const Shape& shape, const Shape& stride,
                const Shape& dilation);
Value copy(Value x);
/// A copy that is in memory from here on, and is never computed again by its users.
Value stored_copy(Value x);
Value keep(Value x);
/// Makes the program fail unless every element is true.
void check(Value condition);

}  // namespace wick
