// The rules of the graph IR, stated as checks.

#include <algorithm>
#include <utility>

#include "ir/dots.h"
#include "ir/loop.h"
#include "ir/parser.h"
#include "ir/tiling.h"
#include "support/error.h"

namespace wick {
namespace {

// These bound the code of a loop, and the recursion over its body.
constexpr int kMostLoopParts = 16;
constexpr int kLargestBody = 512;

/// Holds the product of any two extents.
using Wide = __int128;

/// Checks the extents at hand. It reads them as hints, so it adds no guards.
int64_t product(const Words& extents) {
  int64_t result = 1;
  for (const int64_t extent : extents) result *= extent;
  return result;
}

class NodeVerifier {
 public:
  NodeVerifier(const Graph& graph, int id)
      : graph_(graph), id_(id), node_(graph.nodes[id]), shape_(hints_of(node_.shape)) {}

  void verify() const {
    for (const int operand : node_.operands)
      require(operand >= 0 && operand < id_, "operands come before their users");
    for (const int64_t extent : shape_) require(extent >= 0, "extents are not negative");
    require(node_.attributes.size() == traits().attributes().size(), "every attribute is present");
    if (node_.combines()) {
      const Arith arith = node_.arith;
      require(
          arith == Arith::Add || arith == Arith::Mul || arith == Arith::Min || arith == Arith::Max,
          "the combiner is add, mul, min or max");
      require(!is_half(node_.dtype), "16-bit floats are only moved and cast");
    }
    switch (node_.op) {
      case Op::Input:
        return takes(0);
      case Op::Parameter:
        require(size_of(node_.dtype) == 8, "a parameter is i64 or f64");
        [[fallthrough]];
      case Op::Constant:
        takes(0);
        return require(shape_.empty() && !is_half(node_.dtype),
                       "it is a scalar, and no 16-bit float");
      case Op::Iota:
        takes(0);
        return require(shape_.size() == 1 && node_.dtype == DType::I64, "it is a vector of i64");
      case Op::Arith:
        return arith();
      case Op::View:
        takes(1);
        return stays_inside(shape_, operand_shape(0));
      case Op::Gather:
        return gather();
      case Op::Pad:
        return pad();
      case Op::Concat:
        return concat();
      case Op::Update:
        return update();
      case Op::Reduce:
        return reduce();
      case Op::Scan:
        axis();
        [[fallthrough]];
      case Op::Copy:
        takes(1);
        return require(shape_ == operand_shape(0), "it has its operand's shape");
      case Op::Keep:
        return keep();
      case Op::Sort:
        return sort();
      case Op::Matmul:
        return matmul();
      case Op::RaggedMatmul:
        return ragged_matmul();
      case Op::Argument:
        takes(0);
        return require(shape_.empty() && !is_half(node_.dtype) && node_.immediate >= 0,
                       "it is a numbered scalar, and no 16-bit float");
      case Op::Loop:
        return loop();
      case Op::Convolution:
        takes_two_floats();
        return convolution(operand_shape(1), shape_);
      case Op::Correlation:
        takes_two_floats();
        return convolution(shape_, operand_shape(1));
      case Op::Contract:
      case Op::Depthwise:
        return contract();
      case Op::Winograd:
        return winograd();
      case Op::WinogradGradient:
        return winograd_gradient();
      case Op::Attention:
      case Op::AttentionGradient:
        return attention();
      case Op::Check:
        takes(1);
        return require(node_.dtype == DType::Bool && operand_shape(0).empty(),
                       "it takes a scalar bool");
      case Op::Library:
        require(attribute("may_fail").size() == 1, "may_fail is one flag");
        return require(attribute("reads").size() == node_.operands.size(),
                       "each operand names its storage");
      case Op::Result:
        return require(operands() == 1 && operand(0).op == Op::Library, "it takes a library call");
    }
  }

 private:
  const OpTraits& traits() const { return traits_of(node_.op); }
  int operands() const { return count(node_.operands); }
  int rank() const { return count(shape_); }
  const Node& operand(int position) const { return graph_.nodes[node_.operands[position]]; }
  Words operand_shape(int position) const { return hints_of(operand(position).shape); }
  Words attribute(std::string_view name) const { return hints_of(node_.attribute(name)); }

  void require(bool holds, const char* rule) const {
    if (holds) return;
    fail("invalid ", node_.op == Op::Arith ? name_of(node_.arith) : traits().name, " at %", id_,
         node_.origin.empty() ? "" : " from ", node_.origin, ": the rule is that ", rule);
  }

  /// That many operands of the result's type, then any number of indices of the given shape.
  void takes(int data, const std::optional<Words>& index_shape = {}) const {
    require(index_shape ? operands() >= data : operands() == data,
            "it has the right number of operands");
    for (int i = 0; i < data; ++i)
      require(operand(i).dtype == node_.dtype, "operands have the result's type");
    for (int i = data; i < operands(); ++i) {
      require(operand(i).dtype == DType::I64 && operand_shape(i) == index_shape,
              "indices are i64 and of full shape");
    }
  }

  int64_t axis() const {
    const Words named = attribute("axis");
    require(named.size() == 1 && named[0] >= 0 && named[0] < rank(), "it names one of its axes");
    return named[0];
  }

  void stays_inside(const Words& shape, const Words& source) const {
    const Words strides = attribute("strides");
    const Words offset = attribute("offset");
    require(strides.size() == shape.size() && offset.size() == 1,
            "a view has a stride an axis and one offset");
    if (product(shape) == 0) return;
    Wide lowest = offset[0];
    Wide highest = offset[0];
    for (int i = 0; i < count(shape); ++i)
      (strides[i] < 0 ? lowest : highest) += Wide{strides[i]} * (shape[i] - 1);
    require(lowest >= 0 && highest < product(source), "a view stays inside its source");
  }

  void arith() const {
    const Arith arith = node_.arith;
    require(operands() == arity(arith), "it has the right number of operands");
    const DType type = operand(operands() - 1).dtype;
    for (int i = 0; i < operands(); ++i) {
      require(operand(i).shape.empty() || operand_shape(i) == shape_,
              "operands have the result's shape or are scalars");
      require(operand(i).dtype == (arith == Arith::Select && i == 0 ? DType::Bool : type),
              "operands have one type");
    }
    if (arith == Arith::Bitcast)
      require(size_of(type) == size_of(node_.dtype), "a bitcast keeps the size");
    if (is_conversion(arith)) return;
    require(node_.dtype == (is_comparison(arith) ? DType::Bool : type),
            "the result has the operands' type, or bool for a comparison");
    require(arith == Arith::Select || !is_half(type), "16-bit floats are only moved and cast");
    require(arith < Arith::Sqrt || is_float(type), "it takes floats");
    require(arith < Arith::And || arith > Arith::Shr || !is_float(type), "it takes integers");
  }

  void gather() const {
    takes(1, shape_);
    const Words source = operand_shape(0);
    require(count(source) == rank() + operands() - 1 && part(source, 0, rank()) == shape_,
            "the source has the result's axes, then one an index");
  }

  void pad() const {
    takes(2);
    const Words source = operand_shape(0);
    const Words before = attribute("before");
    require(count(source) == rank() && count(before) == rank() && operand(1).shape.empty(),
            "ranks agree and the fill is a scalar");
    for (int i = 0; i < rank(); ++i)
      require(before[i] >= 0 && before[i] + source[i] <= shape_[i], "the source fits inside");
  }

  void concat() const {
    takes(std::max(operands(), 1));
    const int64_t along = axis();
    int64_t length = 0;
    for (int i = 0; i < operands(); ++i) {
      Words piece = operand_shape(i);
      require(count(piece) == rank(), "ranks agree");
      length += std::exchange(piece[along], shape_[along]);
      require(piece == shape_, "pieces differ only along the axis");
    }
    require(length == shape_[along], "the pieces add up to the result");
  }

  void update() const {
    require(operands() >= 2, "it has the right number of operands");
    const Words values = operand_shape(1);
    const Words target = attribute("shape");
    takes(2, values);
    require(shape_ == operand_shape(0), "it has the base's shape");
    require(
        count(target) == count(values) + operands() - 2 && part(target, 0, count(values)) == values,
        "the target has the values' axes, then one an index");
    stays_inside(target, shape_);
  }

  void reduce() const {
    takes(1);
    Words expected = operand_shape(0);
    for (const int64_t axis : attribute("axes")) {
      require(axis >= 0 && axis < count(expected), "it names its own axes");
      expected[axis] = 1;
    }
    require(shape_ == expected, "the reduced axes have extent 1 and the others stay");
  }

  void keep() const {
    require(operands() == 1 || (operands() == 2 && operand_shape(1).size() == 2),
            "it takes one operand, and perhaps a matrix");
    require(node_.dtype == operand(0).dtype && shape_ == operand_shape(0),
            "it has its operand's type and shape");
  }

  void sort() const {
    require(operands() == 1 && node_.dtype == DType::I64 &&
                (operand(0).dtype == DType::I32 || operand(0).dtype == DType::I64),
            "it takes one operand of i32 or i64, and gives i64");
    const Words keys = operand_shape(0);
    require(rank() == 2 && keys.size() == 2 && shape_[0] == keys[0] && shape_[1] <= keys[1],
            "[rows, n] gives [rows, k], for k up to n");
  }

  void takes_two_floats() const {
    takes(2);
    require(node_.dtype == DType::F32 || node_.dtype == DType::F64, "it takes f32 or f64");
  }

  void matmul() const {
    node_.dtype == DType::I32 ? takes(2) : takes_two_floats();
    const Words a = operand_shape(0);
    require(rank() >= 2 && count(a) == rank() && part(a, 0, -1) == part(shape_, 0, -1) &&
                operand_shape(1) == joined(part(shape_, 0, -2), {a.back(), shape_.back()}),
            "[batch..., m, k] times [batch..., k, n] gives [batch..., m, n]");
  }

  void ragged_matmul() const {
    require(operands() == 3 && (node_.dtype == DType::F32 || node_.dtype == DType::F64) &&
                operand(0).dtype == node_.dtype && is_float(operand(1).dtype) &&
                size_of(operand(1).dtype) <= size_of(node_.dtype) && operand(2).dtype == DType::I64,
            "it takes two operands of f32 or f64, and one of i64");
    const Words a = operand_shape(0);
    const Words b = operand_shape(1);
    require(rank() == 2 && a.size() == 2 && a[0] == shape_[0] && (b.size() == 3 || b.size() == 4) &&
                b.end()[-2] == a[1] && operand_shape(2) == Words{b[0]} && b[0] > 0,
            "[m, k] times [e, k, n] gives [m, n], with e ends");
    matches_columns(part(b, 1), shape_[1]);
  }

  /// `matrix` is [k, n], or packed.
  void matches_columns(const Words& matrix, int64_t columns) const {
    if (matrix.size() == 3) return panels_cover_columns(matrix[0], matrix[2], columns);
    require(matrix[1] == columns, "the columns agree");
  }

  void loop() const {
    const auto is_count = [&](std::string_view name) {
      return attribute(name).size() == 1 && attribute(name)[0] > 0 &&
             attribute(name)[0] <= kMostLoopParts;
    };
    require(rank() == 4 && product(shape_) > 0 && shape_[0] > 1 && is_count("fed") &&
                is_count("products") && attribute("fed")[0] <= shape_[2] &&
                operands() > LoopParts::kFirstInput + shape_[2],
            "it has steps, a product, an input and a result for each part of the state");
    require(node_.dtype == DType::F32 || node_.dtype == DType::F64, "it is of f32 or f64");
    takes(operands());
    const LoopParts parts(node_);
    const Words weight = operand_shape(LoopParts::kWeight);
    require((weight.size() == 2 || weight.size() == 3) &&
                weight.end()[-2] == Wide{parts.fed} * shape_[3],
            "the weight has a row for each element that is fed");
    matches_columns(weight, parts.products * shape_[3]);
    require(operand_shape(LoopParts::kFirstState) == part(shape_, 1), "all states have one shape");
    for (int i = LoopParts::kFirstInput; i < parts.tensors(); ++i)
      require(operand_shape(i) == Words{shape_[0] - 1, shape_[1], shape_[3]},
              "an input is [t, b, h]");
    const std::vector<int> body = body_of(graph_, node_);
    require(count(body) <= kLargestBody, "its body is small");
    for (const int id : body) {
      const Node& step = graph_.nodes[id];
      require(step.op == Op::Arith || step.op == Op::Constant ||
                  (step.op == Op::Argument && step.dtype == node_.dtype &&
                   step.immediate < parts.arguments()),
              "its body is arithmetic on its arguments and constants");
    }
  }

  void convolution(const Words& weight, const Words& result) const {
    const Words input = operand_shape(0);
    const Words stride = attribute("stride");
    const Words dilation = attribute("dilation");
    require(count(input) == rank() && weight.size() == result.size() &&
                count(stride) == rank() - 2 && dilation.size() == stride.size(),
            "ranks agree");
    require(result[0] == input[0] && result[1] == weight[0] && weight[1] > 0 &&
                input[1] >= weight[1] && input[1] % weight[1] == 0 &&
                weight[0] % (input[1] / weight[1]) == 0,
            "the batch stays and the groups divide the channels");
    for (int i = 0; i < count(stride); ++i) {
      const Wide room = input[2 + i] - Wide{dilation[i]} * (weight[2 + i] - 1) - 1;
      require(stride[i] > 0 && dilation[i] > 0 && room >= 0, "the window fits and moves");
      require(result[2 + i] <= room / stride[i] + 1, "each result has a position of the window");
    }
  }

  void panels_cover_columns(int64_t panels, int64_t width, int64_t columns) const {
    require(width > 0 && panels == ceil_div(columns, width), "the panels just cover the columns");
  }

  /// Gives the rows that the right operand must have for a sum of that length.
  int64_t contraction_types(int64_t terms) const {
    const DType left = operand(0).dtype;
    const DType right = operand(1).dtype;
    const bool has_bytes = left == DType::U8 || left == DType::I8;
    require((node_.immediate & kPairs) == 0 || left == DType::U8, "only u8 is summed in pairs");
    if (node_.op == Op::Depthwise && has_bytes) {
      require(node_.dtype == DType::F32 && right == DType::F32, "bytes meet f32, and give f32");
      return terms;
    }
    if ((node_.immediate & kNibbles) != 0) {
      require(node_.op == Op::Contract && node_.dtype == DType::F32 && right == DType::I32 &&
                  (has_bytes || left == DType::I16 || left == DType::F32) &&
                  terms % kBlockTerms == 0,
              "whole blocks of bytes, i16 or f32 meet nibbles in i32, and give f32");
      return terms / kBlockTerms * kBlockRows;
    }
    if (has_bytes || left == DType::I16 || left == DType::BF16) {
      require(node_.op == Op::Contract && node_.dtype == sum_type(left) &&
                  right == word_type(left) && operand_shape(0).back() % terms_per_word(left) == 0,
              "whole words of a narrow left operand meet their own kind of word");
      return terms / terms_per_word(left);
    }
    require(left == node_.dtype && size_of(right) <= size_of(left),
            "the left operand has the result's type, and the right no wider one");
    require(left == DType::F32 || left == DType::F64, "it takes f32 or f64");
    return terms;
  }

  void contract() const {
    require(operands() == 2, "it has the right number of operands");
    Words a = operand_shape(0);
    const Words b = operand_shape(1);
    const int outer = rank() - 1;
    if (node_.op == Op::Depthwise) {
      require(outer >= 0 && !a.empty() && a.back() == shape_.back(),
              "the left operand has the columns");
      a.pop_back();
    }
    require(outer >= 0 && count(a) > outer && (count(b) == outer + 2 || count(b) == outer + 3) &&
                part(a, 0, outer) == part(shape_, 0, outer) &&
                part(b, 0, outer) == part(shape_, 0, outer),
            "the outer axes agree");
    require(b.end()[-2] == contraction_types(product(part(a, outer))),
            "the panels are as deep as the sum is long");
    require(count(b) == outer + 3 || (operand(0).dtype == node_.dtype && node_.immediate == 0),
            "words and nibbles are packed");
    if (count(b) == outer + 3) return panels_cover_columns(b[outer], b.back(), shape_.back());
    require(b.back() == shape_.back(), "the right operand has the columns");
  }

  void attention() const {
    require(operands() >= 4, "it has the right number of operands");
    const Words query = operand_shape(0);
    const Words key = operand_shape(1);
    require((node_.dtype == DType::F32 || node_.dtype == DType::F64) && query.size() == 5 &&
                key.size() == 4,
            "it takes f32 or f64, with queries of rank 5 and keys of rank 4");
    const bool may_be_narrow = node_.op == Op::Attention && query[3] < kFewestFusedQueries &&
                               size_of(operand(1).dtype) < size_of(node_.dtype);
    for (int i = 0; i < operands(); ++i) {
      const bool is_narrow = may_be_narrow && (i == 1 || i == 2);
      require(operand(i).dtype == (is_narrow ? operand(1).dtype : node_.dtype),
              "operands have the result's type");
    }
    const Words rows = part(query, 0, 4);
    const Words keys = {query[0], query[1], key[2], query[4]};
    std::vector<Words> expected = {query, keys, keys, {}};
    if (node_.op == Op::AttentionGradient) expected.insert(expected.end(), {query, rows, rows});
    if (operands() > count(expected)) expected.push_back(joined(rows, {key[2]}));
    if ((node_.immediate & kMaskFills) != 0) expected.emplace_back();
    require(operands() == count(expected), "it has the right number of operands");
    for (int i = 0; i < operands(); ++i)
      require(operand_shape(i) == expected[i], "heads, positions and features agree");
    require(shape_ == Words{product(query) +
                            (node_.op == Op::Attention ? product(rows) : 2 * product(key))},
            "it holds its results one after the other");
  }

  WinogradTiling tiling_for(const Words& result) const {
    const Words x = operand_shape(0);
    require(result.size() == 4 && x.size() == 4 && result[0] == x[0], "it maps images to images");
    const auto small = [](int64_t number) {
      return static_cast<int>(std::clamp<int64_t>(number, 0, kMostWinogradPoints + 1));
    };
    const WinogradTiling tiling{small(node_.immediate),
                                {small(x[1] - result[1] + 1), small(x[2] - result[2] + 1)}};
    require(tiling.is_supported(), "there is a transform for its window and tile");
    return tiling;
  }

  void winograd() const {
    require(operands() == 2 ||
                (operands() == 3 && operand(2).dtype == DType::Bool && operand(2).shape.empty()),
            "it takes two operands, and perhaps a scalar bool");
    require((node_.dtype == DType::F32 || node_.dtype == DType::F64) &&
                operand(0).dtype == node_.dtype && operand(1).dtype == node_.dtype,
            "it takes f32 or f64");
    const WinogradTiling tiling = tiling_for(shape_);
    const int64_t channels = operand_shape(0)[3];
    const Words weights = operand_shape(1);
    if (tiling.is_three_by_three() && weights == Words{shape_[3], channels, 9}) return;
    if (tiling.is_three_by_three() && weights.size() == 5 &&
        part(weights, 1, 4) == Words{channels, 3, 3})
      return panels_cover_columns(weights[0], weights[4], shape_[3]);
    require(weights.size() == 4 && weights[1] == tiling.points() && weights[2] == channels,
            "there is a weight for each point and channel");
    panels_cover_columns(weights[0], weights[3], shape_[3]);
  }

  void winograd_gradient() const {
    require(operands() == 2 && node_.dtype == DType::F32, "it takes two operands of f32");
    takes(2);
    require(tiling_for(operand_shape(1)).is_three_by_three(), "its window is 3x3");
    require(rank() == 5 && shape_[0] > 0 && shape_[2] == operand_shape(0)[3] && shape_[3] == 9,
            "there is a sum for each channel and tap");
    panels_cover_columns(shape_[1], shape_[4], operand_shape(1)[3]);
  }

  const Graph& graph_;
  int id_;
  const Node& node_;
  Words shape_;
};

}  // namespace

void verify_node(const Graph& graph, int id) { NodeVerifier(graph, id).verify(); }

void verify(const Graph& graph) {
  for (int id = 0; id < count(graph.nodes); ++id) verify_node(graph, id);
  const std::vector<bool> is_body = find_bodies(graph);
  for (int id = 0; id < count(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const int tensors = node.op == Op::Loop ? LoopParts(node).tensors() : count(node.operands);
    const bool uses_body = std::any_of(node.operands.begin(), node.operands.begin() + tensors,
                                       [&](int operand) { return is_body[operand]; });
    if (uses_body && (node.op != Op::Arith || !node.shape.empty()))
      fail("%", id, " uses a loop's argument outside its body");
  }
  for (const Output& output : graph.outputs) {
    if (output.node < 0 || output.node >= count(graph.nodes) || is_body[output.node])
      fail("output ", output.storage, " names no value");
  }
}

void verify_portable(const Graph& graph) {
  verify(graph);
  for (int id = 0; id < count(graph.nodes); ++id) {
    if (const Op op = graph.nodes[id].op; !is_portable(op))
      fail(traits_of(op).name, " at %", id, " is the CPU's own, and the graph must be portable");
  }
}

}  // namespace wick
