// The tensor-level IR: a functional graph of a few primitives.
//
// A value has a dtype and a shape but no strides. Whatever reaches memory is laid out row-major,
// so choosing a layout means choosing the order of a value's axes.
#pragma once

#include <deque>
#include <functional>
#include <ostream>
#include <string_view>
#include <vector>

#include "ir/arith.h"
#include "ir/op.h"
#include "ir/view.h"

namespace wick {

struct Node {
  Op op = Op::Constant;
  DType dtype = DType::F32;
  Shape shape;
  std::vector<int> operands;
  std::vector<Shape> attributes;
  int64_t immediate = 0;
  Arith arith = Arith::Add;
  /// The operator that this was lowered from. The text outlives every graph.
  std::string_view origin;

  const Shape& attribute(std::string_view name) const;
  /// An attribute that must not vary with the shapes.
  Axes axes(std::string_view name) const;
  /// The index map of a View, or the target of an Update.
  View view() const;
  bool combines() const {
    return op == Op::Reduce || op == Op::Scan || (op == Op::Update && immediate != 0);
  }
  bool is_effect() const;
  bool is_inlinable() const {
    return traits_of(op).has(OpTraits::kInlinable) && (op != Op::Copy || immediate != kStored);
  }
};

/// A storage's contents after the program: the node's elements in row-major order.
struct Output {
  int storage = 0;
  int node = 0;
  /// Whether the storage had memory before the program, which must then be overwritten.
  bool existing = false;
  /// The rows and columns of the storage's private layout, if the node's elements are in that.
  Shape transposed;
};

class Value;
using Values = std::vector<Value>;

/// Operands come before their users.
struct Graph {
  std::deque<Node> nodes;  // A deque, so that references survive additions.
  std::vector<Output> outputs;
  std::string_view origin;  // Given to the nodes added next.

  Value add(Node node);
  /// Adds a node that is like `model` but for its operands.
  Value add(Node model, const Values& operands);
  /// By node: whether an output or an effect needs it.
  std::vector<bool> live() const;
};

/// A node, as the code that builds a graph sees it. build.h has the operations on values.
class Value {
 public:
  Value() = default;
  Value(Graph* graph, int id) : graph_(graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  int id() const { return id_; }
  const Node& node() const { return graph_->nodes[id_]; }
  Value operand(int position) const { return {graph_, node().operands[position]}; }
  DType dtype() const { return node().dtype; }
  const Shape& shape() const { return node().shape; }
  int rank() const { return count(shape()); }
  /// A negative axis counts from the back.
  Extent size(int64_t axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  Extent numel() const { return wick::numel(shape()); }
  /// The number, if this is a constant.
  std::optional<double> known() const;

  Value like(Literal literal) const;
  static Value apply(Arith arith, Values operands);

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
};

/// Rebuilds the live nodes in order. `replace` gets each with its rebuilt operands.
Graph rewrite(const Graph& graph,
              const std::function<Value(Graph& into, int id, const Values& operands)>& replace);

/// Throws an Error that names the first node to break a rule of the IR.
void verify(const Graph& graph);
/// The same for a graph that any back end must be able to take.
void verify_portable(const Graph& graph);

std::ostream& operator<<(std::ostream& out, const Graph& graph);

/// Reads what the printer writes. Errors give the line and column.
Graph parse_graph(std::string_view source);

}  // namespace wick
