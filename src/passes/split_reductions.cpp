#include <algorithm>

#include "ir/build.h"
#include "passes/passes.h"

namespace wick {
namespace {

// Below this many elements one thread is done before a second step could start.
constexpr int64_t kSmallReduction = 1 << 15;
// A shorter sum would leave its parts little to do.
constexpr int64_t kShortSum = 1024;
// More parts keep more threads busy, but lengthen the second step.
constexpr int64_t kWantedParts = 64;
// With this many results ahead of the reduced axes, they alone give the threads work.
constexpr int64_t kEnoughRows = 8;

Value split(const Node& node, const Axes& axes, Value x) {
  // Leading reduced axes that are short become parts as they are. The first long one is cut.
  Axes late;
  Extent parts = 1;
  for (const int64_t axis : axes) {
    if (parts * x.size(axis) <= kWantedParts && count(late) + 1 < count(axes)) {
      parts *= x.size(axis);
      late.push_back(axis);
      continue;
    }
    int64_t cuts = 1;
    while (parts * cuts < kWantedParts && x.size(axis) % (2 * cuts) == 0 && x.size(axis) > 2 * cuts)
      cuts *= 2;
    Shape shape = x.shape();
    shape[axis] = shape[axis] / cuts;
    shape.insert(shape.begin() + axis, cuts);
    x = reshape(x, shape);
    late.push_back(axis);
    break;
  }
  Axes early;
  for (const int64_t axis : axes) {
    if (axis >= late.back()) early.push_back(axis + 1);
  }
  return reshape(reduce(node.arith, reduce(node.arith, x, early), late), node.shape);
}

}  // namespace

Graph split_reductions(const Graph& graph) {
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op != Op::Reduce || node.attribute("axes").empty()) return into.add(node, operands);
    Axes axes = node.axes("axes");
    std::sort(axes.begin(), axes.end());
    const Value x = operands[0];
    const Extent rows = numel(part(node.shape, 0, axes[0]));
    const Extent terms = x.numel() / numel(node.shape);
    const bool worthwhile =
        terms >= kShortSum && x.numel() >= kSmallReduction && rows < kEnoughRows;
    return worthwhile ? split(node, axes, x) : into.add(node, operands);
  });
}

}  // namespace wick
