#include "ir/loop.h"

#include <algorithm>
#include <set>

namespace wick {

LoopParts::LoopParts(const Node& loop)
    : fed(static_cast<int>(loop.attribute("fed")[0].hint())),
      products(static_cast<int>(loop.attribute("products")[0].hint())),
      parts(static_cast<int>(loop.shape[2].hint())),
      inputs(count(loop.operands) - kFirstInput - parts),
      runs_backwards(loop.immediate == kBackwards) {}

Value loop(Value weight, Value first, const Values& inputs, bool runs_backwards,
           const std::function<Values(const LoopArguments<Value>&)>& body) {
  Graph& graph = weight.graph();
  const int64_t fed = (weight.size(0) / first.size(2)).fixed();
  const int64_t products = (weight.size(1) / first.size(2)).fixed();
  int64_t number = 0;
  const auto take = [&](int64_t how_many) {
    Values arguments;
    while (count(arguments) < how_many)
      arguments.push_back(
          graph.add({.op = Op::Argument, .dtype = first.dtype(), .immediate = number++}));
    return arguments;
  };
  const Values results = body({take(products), take(first.size(1).fixed()), take(count(inputs))});
  return graph.add({.op = Op::Loop,
                    .dtype = first.dtype(),
                    .shape = {inputs[0].size(0) + 1, first.size(0), count(results), first.size(2)},
                    .attributes = {{fed}, {products}},
                    .immediate = runs_backwards ? kBackwards : 0},
                   joined(joined({weight, first}, inputs), results));
}

std::vector<int> body_of(const Graph& graph, const Node& loop) {
  std::set<int> body;
  for (std::vector<int> open = part(loop.operands, LoopParts(loop).tensors()); !open.empty();) {
    const int id = open.back();
    open.pop_back();
    const std::vector<int>& operands = graph.nodes[id].operands;
    if (body.insert(id).second) open.insert(open.end(), operands.begin(), operands.end());
  }
  return {body.begin(), body.end()};
}

std::vector<bool> find_bodies(const Graph& graph) {
  std::vector<bool> is_body;
  for (const Node& node : graph.nodes) {
    is_body.push_back(node.op == Op::Argument ||
                      (node.op == Op::Arith &&
                       std::ranges::any_of(node.operands, [&](int id) { return is_body[id]; })));
  }
  return is_body;
}

}  // namespace wick
