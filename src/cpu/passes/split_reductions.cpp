#include <algorithm>

#include "cpu/model/tiles.h"
#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

// Below this many elements one thread is done before a second step could start.
constexpr int64_t kSmallReduction = 1 << 15;
// Parts of fewer terms would leave the second step too much of the work.
constexpr int64_t kShortestPart = 16;

struct Bounds {
  explicit Bounds(int cores)
      : short_sum(cores < kernels::kManyCores ? 1024 : 256),
        wanted_parts(std::max(64, 4 * cores)),
        enough_rows(std::max(8, 2 * cores)) {}

  /// A shorter sum would leave its parts little to do.
  int64_t short_sum;
  /// More parts keep more threads busy, but lengthen the second step.
  int64_t wanted_parts;
  /// With this many results ahead of the reduced axes, they alone give the threads work.
  int64_t enough_rows;
};

Value split(const Node& node, const Axes& axes, Value x, const Bounds& bounds) {
  // Leading reduced axes that are short become parts as they are. The first long one is cut, or if
  // that gives too few parts and other axes follow, taken as it is too.
  Axes late;
  int64_t parts = 1;
  for (const int64_t axis : axes) {
    late.push_back(axis);
    const int64_t length = x.size(axis).hint();
    const bool is_last = count(late) == count(axes);
    if (parts * length <= bounds.wanted_parts && !is_last) {
      parts *= length;
      continue;
    }
    int64_t cuts = 1;
    while (parts * cuts < bounds.wanted_parts && length > 2 * cuts &&
           coincide(x.size(axis) % (2 * cuts), 0))
      cuts *= 2;
    const int64_t terms = numel(permuted(x.shape(), part(axes, count(late)))).hint();
    const bool stays_whole = parts * cuts < bounds.enough_rows && terms >= kShortestPart;
    Shape shape = x.shape();
    shape[axis] = stays_whole ? 1 : shape[axis] / cuts;
    shape.insert(shape.begin() + axis, stays_whole ? x.size(axis) : cuts);
    x = reshape(x, shape);
    break;
  }
  Axes early;
  for (const int64_t axis : axes) {
    if (axis >= late.back()) early.push_back(axis + 1);
  }
  return reshape(reduce(node.arith, reduce(node.arith, x, early), late), node.shape);
}

}  // namespace

Graph split_reductions(const Graph& graph, int cores) {
  const Bounds bounds(cores);
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op != Op::Reduce || node.attribute("axes").empty()) return into.add(node, operands);
    Axes axes = node.axes("axes");
    std::sort(axes.begin(), axes.end());
    const Value x = operands[0];
    // Sizes near these bounds are served about as well either way, and so need no guard.
    const int64_t rows = numel(part(node.shape, 0, axes[0])).hint();
    const int64_t terms = numel(permuted(x.shape(), axes)).hint();
    const bool worthwhile = terms >= bounds.short_sum && x.numel().hint() >= kSmallReduction &&
                            rows < bounds.enough_rows;
    return worthwhile ? split(node, axes, x, bounds) : into.add(node, operands);
  });
}

}  // namespace wick
