#include <algorithm>

#include "ir/build.h"
#include "xla/hlo/frame.h"
#include "xla/passes/pipeline.h"

namespace wick::xla {
namespace {

// They bound the text that one reduction can turn into.
constexpr int64_t kMostTaps = 64;
constexpr int kDeepestFormula = 4;

bool is_formula_of_windows(Value x, int depth) {
  return x.node().op == Op::Arith && depth > 0 &&
         std::ranges::any_of(x.node().operands, [&](int id) {
           const Value operand(&x.graph(), id);
           return !Walk(view_of(operand)).is_nested() ||
                  is_formula_of_windows(source_of(operand), depth - 1);
         });
}

/// A view of a formula is the formula of the views.
Value at_tap(Value x, const View& tap, int depth) {
  if (x.rank() == 0) return x;
  const Value slice = view(x, tap);
  const Value source = source_of(slice);
  if (!is_formula_of_windows(source, depth)) return slice;
  Values operands;
  for (int i = 0; i < count(source.node().operands); ++i)
    operands.push_back(at_tap(source.operand(i), view_of(slice), depth - 1));
  Node node = source.node();
  node.shape = tap.shape;
  return x.graph().add(std::move(node), operands);
}

Value unrolled(const Node& reduction, Value terms) {
  const View whole = View::contiguous(terms.shape());
  const Axes axes = reduction.axes("axes");
  std::optional<Value> total;
  for (int64_t tap = 0; tap < terms.numel() / numel(reduction.shape); ++tap) {
    View one{reduction.shape, whole.strides, 0};
    Extent rest = tap;
    for (const int64_t axis : axes) {
      one.offset += rest % terms.size(axis) * whole.strides[axis];
      rest = rest / terms.size(axis);
    }
    const Value term = at_tap(terms, one, kDeepestFormula);
    total = total ? formula(reduction.arith, *total, term) : term;
  }
  return *total;
}

}  // namespace

Graph unroll_windows(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    const bool unrolls = node.op == Op::Reduce && operands[0].numel() > 0 &&
                         operands[0].numel() <= kMostTaps * numel(node.shape) &&
                         is_formula_of_windows(operands[0], kDeepestFormula);
    return unrolls ? unrolled(node, operands[0]) : into.add(node, operands);
  });
}

}  // namespace wick::xla
