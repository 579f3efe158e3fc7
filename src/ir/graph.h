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
#include "ir/view.h"

namespace wick {

enum class Op : uint8_t {
  Input,        // The elements that storage `immediate` holds when the program starts.
  Parameter,    // Scalar number `immediate` of the trace, i64 or f64.
  Constant,     // The scalar whose Literal bits are `immediate`.
  Iota,         // 0, 1, 2, ...
  Arith,        // Elementwise. Each operand has the result's shape or is a scalar.
  View,         // See view.h.
  Gather,       // (source, indices...): source[i..., indices[i...]...], or 0 if out of range.
  Pad,          // (source, fill)
  Concat,       // (pieces...)
  Update,       // (base, values, indices...): base, with the values written through a view whose
                // trailing axes the indices select in; out of range, nothing is written. Only axes
                // of stride 0 may hit an element twice. With `immediate` set, `arith` combines.
  Reduce,       // Combines with `arith`. The reduced axes stay, with extent 1.
  Scan,         // The running combination along one axis.
  Matmul,       // [batch..., m, k] times [batch..., k, n]
  Convolution,  // (input [n, c, space...], weight [out, c / groups, window...]), with no padding.
                // The input may have positions to spare. It and the next may be `kDirect`.
  Correlation,  // (a convolution's input, its result's gradient) gives its weight's gradient.
  Contract,   // [outer..., k...] times [outer..., k, n] gives [outer..., n]. The right operand may
              // be packed as [outer..., panels, k, width], and may have a narrower type.
  Depthwise,  // As Contract, but each column has its own left operand: [outer..., k..., n].
  Winograd,   // A convolution of [n, h, w, c] with no padding, whose window follows from the
              // result's shape [n, rows, columns, out]. `immediate` is its WinogradTiling's side.
              // The weights are transformed [panels, points, c, width], or plain 3x3 ones
              // [out, c, 9] whose taps are adjacent. If a third operand, a scalar bool, is true,
              // it sums directly, and transformed weights hold each tap at the point in its place.
  WinogradGradient,  // (that input, its result's gradient). It gives a 3x3 weight's gradient as
                     // sums over parts of the patches: [parts, panels, c, 9, width].
  Attention,  // (query [b, h, g, l, d], key and value [b, h, s, d], scale, [mask [b, h, g, l, s],
              // [fill]]), with the flags below as `immediate`. It gives, flat, the result
              // [b, l, h, g, d] and then each softmax's log-sum-exp [b, h, g, l].
  AttentionGradient,  // (query, key, value, scale, the result's gradient, log-sum-exp, the dot
                      // products of result and gradient, [mask]). It gives, flat, the gradients of
                      // the query [b, l, h, g, d], the key [b, s, h, d] and the value.
  Copy,               // The operand, with its order of axes pinned: views do not fold across it.
                      // It may be `kStored`.
  Keep,               // A copy that later runs reuse until a storage that it comes from changes.
  Check,              // An effect: the program fails unless the scalar operand is true.
  Library,  // Runs instruction `immediate` of the trace on the host framework's kernel. The
            // operands are the contents of the storages `reads`. An effect if it `may_fail`.
  Result,   // (library call): what storage `immediate` holds after the call.
};

constexpr bool is_contraction(Op op) { return op >= Op::Contract && op <= Op::Winograd; }

/// The lanes of attention's kernel run along the queries. Fewer than this are better served by two
/// matmuls, and their scores take little memory.
inline constexpr int64_t kFewestFusedQueries = 8;

/// Of a convolution or a correlation: each result is computed from its own terms alone.
inline constexpr int64_t kDirect = 1;
/// Of a copy: it reaches memory where it stands in the graph.
inline constexpr int64_t kStored = 1;

// The flags of attention.
inline constexpr int64_t kCausal = 1;
/// As in a plain softmax. Otherwise a query that may attend to nothing gives zeros.
inline constexpr int64_t kEmptyRowsAreNan = 2;
/// Where the mask is +infinity, the scalar `fill` replaces the score.
inline constexpr int64_t kMaskFills = 4;

/// How an operation is spelled, and the names of its attributes in order.
struct OpSyntax {
  std::string_view name;
  std::vector<std::string_view> attributes;
  bool has_immediate = false;
  /// Or else the word that stands for an immediate of 1.
  std::string_view flag;
};
const std::vector<OpSyntax>& op_syntax();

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
  /// Whether its users may compute it, element by element, as they need it.
  bool is_inlinable() const {
    return (op >= Op::Parameter && op <= Op::Gather) || (op == Op::Copy && immediate != kStored);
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

std::ostream& operator<<(std::ostream& out, const Graph& graph);

/// Reads what the printer writes. Errors give the line and column.
Graph parse_graph(std::string_view source);

}  // namespace wick
