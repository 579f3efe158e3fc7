#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "cpu/passes/pipeline.h"
#include "ir/build.h"

namespace wick {
namespace {

/// When a node's elements may be computed, if every user inlines it that can.
struct Horizon {
  /// The last node that may compute them.
  int last = -1;
  /// Whether each is computed for the element in its own position.
  bool is_aligned = true;
};

std::vector<Horizon> find_horizons(const Graph& graph) {
  std::vector<Horizon> horizons(graph.nodes.size());
  for (const Output& output : graph.outputs) {
    // The update of a storage may wait for the end.
    horizons[output.node].last = output.existing ? std::numeric_limits<int>::max() : output.node;
  }
  for (int id = count(graph.nodes) - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    const bool defers = node.is_inlinable() || node.op == Op::Concat;
    for (int position = 0; position < count(node.operands); ++position) {
      // A gather is a reader in its own right, and stands for its source.
      const bool follows = defers && (node.op != Op::Gather || position > 0);
      Horizon& horizon = horizons[node.operands[position]];
      horizon.last = std::max({horizon.last, id, follows ? horizons[id].last : id});
      if (defers) horizon.is_aligned &= node.op == Op::Arith && horizons[id].is_aligned;
    }
  }
  return horizons;
}

/// The elements that a view or a gather needs memory for.
int64_t footprint(const Node& reader) {
  int64_t elements = 1;
  for (int axis = 0; axis < count(reader.shape); ++axis) {
    if (reader.op != Op::View || reader.attribute("strides")[axis].hint() != 0)
      elements *= reader.shape[axis].hint();
  }
  return elements;
}

class Detacher {
 public:
  explicit Detacher(const Graph& graph)
      : graph_(graph), horizons_(find_horizons(graph)), readers_(graph.nodes.size()) {
    for (int id = 0; id < count(graph.nodes); ++id) {
      const Node& reader = node(id);
      if (reader.op == Op::View || reader.op == Op::Gather)
        readers_[source_of(reader.operands[0])].push_back(id);
    }
  }

  /// By the node that writes: the readers to copy ahead of it.
  std::map<int, std::vector<int>> late_readers() && {
    std::map<int, std::vector<int>> late;
    for (int id = 0; id < count(graph_.nodes); ++id) {
      for (const int base : bases_of(node(id))) {
        for (const int reader : late_readers_of(base, id)) late[id].push_back(reader);
      }
    }
    return late;
  }

 private:
  const Node& node(int id) const { return graph_.nodes[id]; }
  int source_of(int id) const { return node(id).op == Op::View ? node(id).operands[0] : id; }

  /// The operands that the node would change in place.
  static std::vector<int> bases_of(const Node& writer) {
    if (writer.op == Op::Update) return {writer.operands[0]};
    std::vector<int> bases;
    for (int i = 0; writer.op == Op::Library && i < count(writer.operands); ++i) {
      if (std::ranges::count(writer.attribute("writes"), writer.attribute("reads")[i]) > 0)
        bases.push_back(writer.operands[i]);
    }
    return bases;
  }

  /// Whether the write reads each element in the very iteration that overwrites it.
  bool is_harmless(int reader, int writer) const {
    const Node& write = node(writer);
    if (horizons_[reader].last != writer || !horizons_[reader].is_aligned ||
        node(reader).op != Op::View || write.op != Op::Update || write.combines() ||
        count(write.operands) > 2) {
      return false;
    }
    return coincide(node(reader).shape, write.view().shape) &&
           same_positions(node(reader).view(), write.view());
  }

  /// None, unless copying them all is less work than copying the base.
  std::vector<int> late_readers_of(int base, int writer) {
    std::vector<int> late;
    int64_t elements = 0;
    // Only a value's first writer can have its memory.
    for (const int reader : std::exchange(readers_[source_of(base)], {})) {
      if (reader == base || horizons_[reader].last < writer || is_harmless(reader, writer))
        continue;
      if (node(reader).op == Op::Gather && reader > writer) return {};
      elements += footprint(node(reader));
      late.push_back(reader);
    }
    if (elements >= numel(node(base).shape).hint()) late.clear();
    return late;
  }

  const Graph& graph_;
  const std::vector<Horizon> horizons_;
  std::vector<std::vector<int>> readers_;  // By node: the views and gathers of it.
};

Value detached(Value reader) {
  if (reader.node().op != Op::View) return stored_copy(reader);
  return broadcast(stored_copy(without_repeats(reader, reader.rank())), reader.shape());
}

}  // namespace

Graph detach_readers(const Graph& graph) {
  const std::map<int, std::vector<int>> late = Detacher(graph).late_readers();
  if (late.empty()) return graph;
  std::vector<bool> is_late(graph.nodes.size());
  for (const auto& [writer, readers] : late) {
    for (const int reader : readers) is_late[reader] = true;
  }
  Values rebuilt(graph.nodes.size());
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    if (const auto found = late.find(id); found != late.end()) {
      // Folding may have put a view of the old value behind the write.
      for (const int reader : found->second) {
        const Node& view = graph.nodes[reader];
        if (reader > id) rebuilt[reader] = detached(into.add(view, {rebuilt[view.operands[0]]}));
      }
    }
    if (rebuilt[id].id() >= 0) return rebuilt[id];
    const Value value = into.add(graph.nodes[id], operands);
    return rebuilt[id] = is_late[id] ? detached(value) : value;
  });
}

}  // namespace wick
