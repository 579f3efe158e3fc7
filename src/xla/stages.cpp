#include "xla/stages.h"
#include "ir/loop.h"

#include <algorithm>
#include <map>

namespace wick::xla {
namespace {

/// These are repeated in each stage that needs them.
bool is_free(const Node& node) {
  return node.op == Op::View || node.op == Op::Constant || node.op == Op::Parameter ||
         node.op == Op::Iota;
}

bool is_in_cell(const Node& node) { return node.op == Op::Input || node.op == Op::Result; }

Array array_of(const Node& node) { return {node.dtype, numel(node.shape).hint()}; }

class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : graph_(graph),
        live_(graph.live()),
        is_body_(find_bodies(graph)),
        cell_of_(graph.nodes.size(), -1) {}

  Stages cut() && {
    assign_stages();
    declare_storages();
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (!live_[id] || is_free(node) || is_body_[id] || node.op == Op::Input) continue;
      if (node.op == Op::Library) {
        add_call(id);
      } else if (node.op == Op::Result) {
        add_result(id);
      } else {
        value_in(stage_of_[id], id);
      }
    }
    for (const Output& output : graph_.outputs) add_output(output);
    return std::move(cut_);
  }

 private:
  int last_stage() const { return count(cut_.stages) - 1; }

  void assign_stages() {
    stage_of_.assign(graph_.nodes.size(), std::numeric_limits<int>::max());
    int calls = 0;
    bool ends_with_checks = false;
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const Op op = graph_.nodes[id].op;
      if (!live_[id] || (op != Op::Library && op != Op::Check)) continue;
      stage_of_[id] = calls;
      calls += op == Op::Library;
      ends_with_checks = op == Op::Check;
    }
    cut_.stages.resize(calls + ends_with_checks + 1);
    copies_.resize(cut_.stages.size());
    for (int id = count(graph_.nodes) - 1; id >= 0; --id) {
      if (!live_[id]) continue;
      stage_of_[id] = std::min(stage_of_[id], last_stage());
      for (const int operand : graph_.nodes[id].operands)
        stage_of_[operand] = std::min(stage_of_[operand], stage_of_[id]);
    }
  }

  void declare_storages() {
    const auto declare = [&](int storage, const Node& contents) {
      if (storage >= count(cut_.cells)) cut_.cells.resize(storage + 1);
      cut_.cells[storage] = array_of(contents);
      return storage;
    };
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (live_[id] && node.op == Op::Input)
        cell_of_[id] = declare(static_cast<int>(node.immediate), node);
    }
    for (const Output& output : graph_.outputs) declare(output.storage, graph_.nodes[output.node]);
  }

  int new_cell(const Node& contents) {
    cut_.cells.push_back(array_of(contents));
    return count(cut_.cells) - 1;
  }

  /// The node's copy in that stage's graph.
  Value value_in(int stage, int id) {
    if (const auto known = copies_[stage].find(id); known != copies_[stage].end())
      return known->second;
    Graph& into = cut_.stages[stage].graph;
    const Node& node = graph_.nodes[id];
    if (is_in_cell(node) || (!is_free(node) && !is_body_[id] && stage_of_[id] != stage)) {
      return copies_[stage][id] = into.add({.op = Op::Input,
                                            .dtype = node.dtype,
                                            .shape = node.shape,
                                            .immediate = cell_for(id),
                                            .origin = node.origin});
    }
    Values operands;
    for (const int operand : node.operands) operands.push_back(value_in(stage, operand));
    return copies_[stage][id] = into.add(node, operands);
  }

  /// What the node only reshapes, or else the node.
  int unshaped(int id) const {
    const Node& node = graph_.nodes[id];
    const bool reshapes = node.op == Op::View && node.view().is_contiguous() &&
                          numel(node.shape) == numel(graph_.nodes[node.operands[0]].shape);
    return reshapes ? node.operands[0] : id;
  }

  int cell_for(int id) {
    id = unshaped(id);
    if (cell_of_[id] < 0) {
      cell_of_[id] = new_cell(graph_.nodes[id]);
      const int stage = stage_of_[id];
      const Output output{cell_of_[id], value_in(stage, id).id()};
      cut_.stages[stage].graph.outputs.push_back(output);
    }
    return cell_of_[id];
  }

  void add_call(int id) {
    const Node& node = graph_.nodes[id];
    HostCall host{{static_cast<int>(node.immediate), node.is_effect()}};
    const Axes reads = node.axes("reads");
    const Axes writes = node.axes("writes");
    for (int i = 0; i < count(reads); ++i) {
      const int storage = static_cast<int>(reads[i]);
      const int cell = cell_for(node.operands[i]);
      if (std::ranges::count(writes, storage) == 0) {
        host.call.reads.push_back({storage, cell});
      } else {
        host.call.writes.push_back({storage, new_cell(graph_.nodes[node.operands[i]])});
        host.overwritten.push_back(cell);
      }
    }
    cut_.stages[stage_of_[id]].then = std::move(host);
  }

  void add_result(int id) {
    const Node& node = graph_.nodes[id];
    LibraryCall& call = cut_.stages[stage_of_[node.operands[0]]].then->call;
    const int storage = static_cast<int>(node.immediate);
    const std::vector<Binding> known = joined(call.writes, call.results);
    const auto found = std::ranges::find(known, storage, &Binding::storage);
    cell_of_[id] = found != known.end()
                       ? found->buffer
                       : call.results.emplace_back(Binding{storage, new_cell(node)}).buffer;
  }

  void add_output(const Output& output) {
    const int source = unshaped(output.node);
    if (const Node& node = graph_.nodes[source];
        node.op == Op::Result && node.immediate == output.storage)
      return cut_.adopted.push_back({output.storage, cell_of_[source]});
    const Output last{output.storage, value_in(last_stage(), output.node).id(), output.existing};
    cut_.stages.back().graph.outputs.push_back(last);
  }

  const Graph& graph_;
  // By node.
  std::vector<bool> live_;
  std::vector<bool> is_body_;
  std::vector<int> stage_of_;
  std::vector<int> cell_of_;
  std::vector<std::map<int, Value>> copies_;  // By stage, and then by node.
  Stages cut_;
};

}  // namespace

Stages cut_into_stages(const Graph& graph) { return Cutter(graph).cut(); }

}  // namespace wick::xla
