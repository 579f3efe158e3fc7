#include "ir/graph.h"

#include <algorithm>

#include "support/error.h"

namespace wick {

const Shape& Node::attribute(std::string_view name) const {
  const std::span names = traits_of(op).attributes();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail(traits_of(op).name, " has no attribute ", name);
  return attributes[found - names.begin()];
}

Axes Node::axes(std::string_view name) const {
  Axes result;
  for (const Extent& axis : attribute(name)) result.push_back(axis.fixed());
  return result;
}

View Node::view() const {
  return {op == Op::Update ? attribute("shape") : shape, attribute("strides"),
          attribute("offset")[0]};
}

bool Node::is_effect() const {
  return traits_of(op).has(OpTraits::kEffect) &&
         (op != Op::Library || attribute("may_fail")[0] != 0);
}

Value Graph::add(Node node) {
  if (node.origin.empty()) node.origin = origin;
  nodes.push_back(std::move(node));
  return {this, count(nodes) - 1};
}

Value Graph::add(Node model, const Values& operands) {
  model.operands.clear();
  for (const Value operand : operands) model.operands.push_back(operand.id());
  return add(std::move(model));
}

std::vector<bool> Graph::live() const {
  std::vector<bool> needed(nodes.size());
  for (const Output& output : outputs) needed[output.node] = true;
  for (int id = count(nodes) - 1; id >= 0; --id) {
    if (!needed[id] && !nodes[id].is_effect()) continue;
    needed[id] = true;
    for (const int operand : nodes[id].operands) needed[operand] = true;
  }
  return needed;
}

std::optional<double> Value::known() const {
  if (node().op != Op::Constant) return std::nullopt;
  return Literal{dtype(), node().immediate}.as_real();
}

Graph rewrite(const Graph& graph, const std::function<Value(Graph&, int, const Values&)>& replace) {
  Graph result;
  const std::vector<bool> live = graph.live();
  Values rebuilt(graph.nodes.size());
  Values operands;
  for (int id = 0; id < count(graph.nodes); ++id) {
    if (!live[id]) continue;
    operands.clear();
    for (const int operand : graph.nodes[id].operands) operands.push_back(rebuilt[operand]);
    result.origin = graph.nodes[id].origin;
    rebuilt[id] = replace(result, id, operands);
  }
  result.outputs = graph.outputs;
  for (Output& output : result.outputs) output.node = rebuilt[output.node].id();
  return result;
}

}  // namespace wick
