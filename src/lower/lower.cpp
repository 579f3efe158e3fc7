#include "lower/lower.h"

#include <algorithm>
#include <set>

#include "lower/call.h"
#include "support/error.h"

namespace wick {
namespace {

bool try_lowering(Storages& storages, const Instruction& instruction) {
  if (!instruction.may_lower || instruction.op->lowering == nullptr) return false;
  const std::vector<const Argument*> destinations = instruction.destinations();
  const auto is_empty = [](const Argument* tensor) {
    return !tensor->is_tensor() || numel(tensor->view.shape) == 0;
  };
  if (std::all_of(destinations.begin(), destinations.end(), is_empty))
    return !instruction.op->may_fail;
  auto& nodes = storages.graph().nodes;
  const int first_node = count(nodes);
  Results results;
  try {
    Call call(storages, instruction);
    results = instruction.op->lowering(call);
  } catch (const NotLowered&) {
    return false;
  }
  for (int id = first_node; instruction.convolves_directly && id < count(nodes); ++id) {
    if (nodes[id].op == Op::Convolution || nodes[id].op == Op::Correlation)
      nodes[id].immediate = kDirect;
  }
  if (results.size() < destinations.size())
    fail("the lowering of ", instruction.op->name, " gives too few results");
  for (int i = 0; i < count(destinations); ++i) {
    if (!is_empty(destinations[i])) storages.write(*destinations[i], results[i]);
  }
  return true;
}

/// The framework's kernel gets whole storages in eager's layout, and so sees eager's strides.
void call_library(Storages& storages, const Instruction& instruction, int position) {
  std::set<int> reads;
  std::set<int> writes;
  for (const Argument* tensor : instruction.tensors()) {
    if (storages.length(tensor->storage) == 0) continue;
    reads.insert(tensor->storage);
    if (tensor->is_written) writes.insert(tensor->storage);
  }
  Values operands;
  for (const int storage : reads) operands.push_back(storages.contents(storage));
  Graph& graph = storages.graph();
  const Value call = graph.add({.op = Op::Library,
                                .dtype = DType::Bool,
                                .attributes = {{reads.begin(), reads.end()},
                                               {writes.begin(), writes.end()},
                                               {instruction.op->may_fail}},
                                .immediate = position},
                               operands);
  for (const Argument* destination : instruction.destinations()) {
    const int storage = destination->storage;
    if (!destination->is_tensor() || storages.length(storage) == 0) continue;
    storages.set_contents(storage, graph.add({.op = Op::Result,
                                              .dtype = destination->dtype,
                                              .shape = {storages.length(storage)},
                                              .immediate = storage},
                                             {call}));
  }
}

}  // namespace

Graph lower(const Trace& trace, const Shape& extents, const std::vector<bool>& outputs) {
  Graph graph;
  Storages storages(graph, trace, extents);
  for (int position = 0; position < trace.size(); ++position) {
    const Instruction instruction = trace.decode(position, extents);
    graph.origin = instruction.op->name;
    if (!try_lowering(storages, instruction)) call_library(storages, instruction, position);
  }
  for (int storage = 0; storage < count(outputs); ++storage) {
    if (!outputs[storage] || storages.length(storage) == 0) continue;
    graph.outputs.push_back(storages.output(storage));
  }
  return graph;
}

}  // namespace wick
