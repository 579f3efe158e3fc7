#include "xla/hlo/printer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/loop.h"
#include "support/error.h"
#include "xla/hlo/arithmetic.h"
#include "xla/hlo/operations.h"

namespace wick::xla {
namespace {

/// XLA would move bfloat16 by way of float32, which changes whatever looks like a NaN. The rest of
/// a storage may hold other types.
Tensor as_bits(const Tensor& x) { return x.dtype == DType::BF16 ? bitcast(x, DType::I16) : x; }

class Printer {
 public:
  Printer(const Graph& graph, Precision precision)
      : graph_(graph), precision_(precision), live_(graph.live()), values_(graph.nodes.size()) {}

  Printed print() && {
    declare_arguments();
    const std::vector<bool> is_body = find_bodies(graph_);
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      function_.origin = node.origin;
      if (!live_[id] || is_body[id]) continue;
      // Only the last of a chain of pads waits, which bounds the recursion.
      value(node.op == Op::Pad ? node.operands[0] : id);
    }
    function_.origin = {};
    Tensors results;
    for (const Output& output : graph_.outputs) {
      if (output.existing && inputs_.contains(output.storage))
        function_.donate(inputs_.at(output.storage).position, count(results));
      printed_.writes.push_back(output.storage);
      results.push_back(value(output.node).tensor());
    }
    printed_.has_verdict = verdict_.has_value();
    if (verdict_) results.push_back(*verdict_);
    printed_.module = std::move(function_).finish(results);
    return std::move(printed_);
  }

 private:
  struct Input {
    int position;
    Tensor tensor;
  };

  void declare_arguments() {
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      const int number = static_cast<int>(node.immediate);
      if (live_[id] && node.op == Op::Parameter) printed_.parameters.push_back(number);
      if (!live_[id] || node.op != Op::Input || inputs_.contains(number)) continue;
      inputs_[number] = {count(printed_.reads),
                         function_.argument({node.dtype, numel(node.shape).hint()})};
      printed_.reads.push_back(number);
    }
    if (!printed_.parameters.empty())
      parameters_ = function_.argument({DType::I64, count(printed_.parameters)});
  }

  /// A pad is written when something asks for it, as a convolution does not.
  const Strided& value(int id) {
    std::optional<Strided>& known = values_[id];
    if (!known) known = value_of(graph_.nodes[id]);
    return *known;
  }

  Strideds operands_of(const Node& node) {
    Strideds operands;
    for (const int operand : node.operands) operands.push_back(value(operand));
    return operands;
  }

  Strided moved(Strided (*print)(const Node&, const Strideds&), Node node) {
    Strideds operands = operands_of(node);
    for (Strided& operand : operands) operand.source = as_bits(operand.source);
    const DType dtype = std::exchange(node.dtype, operands[0].source.dtype);
    Strided result = print(node, operands);
    result.source = bitcast(result.source, dtype);
    return result;
  }

  Padded padded_input(const Node& convolution) {
    const int id = convolution.operands[0];
    const Node& pad = graph_.nodes[id];
    const Words none(pad.shape.size());
    if (pad.op != Op::Pad) return {value(id), none};
    const Node& inside = graph_.nodes[pad.operands[0]];
    const Node& fill = graph_.nodes[pad.operands[1]];
    const Words before = pad.axes("before");
    bool folds = fill.op == Op::Constant && fill.immediate == 0 &&
                 part(inside.shape, 0, 2) == part(pad.shape, 0, 2);
    // The first window must meet more than padding.
    const Shape& window = graph_.nodes[convolution.operands[1]].shape;
    for (int axis = 2; axis < count(before); ++axis) {
      const Extent dilation = convolution.attribute(
          convolution.op == Op::Correlation ? "stride" : "dilation")[axis - 2];
      folds = folds && before[axis] <= (window[axis] - 1) * dilation;
    }
    return folds ? Padded{value(pad.operands[0]), before} : Padded{value(id), none};
  }

  Strided next_parameter(DType dtype) {
    const Tensor bits = reshape(slice(parameters_, {parameters_read_++}, {1}, {1}), {});
    return Strided::of(dtype == DType::I64 ? bits : bitcast(bits, dtype));
  }

  Strided check(const Strided& condition) {
    verdict_ =
        verdict_ ? elementwise(Arith::And, {*verdict_, condition.tensor()}) : condition.tensor();
    return condition;
  }

  Strided value_of(const Node& node) {
    switch (node.op) {
      case Op::Input:
        return {inputs_.at(static_cast<int>(node.immediate)).tensor, View::contiguous(node.shape)};
      case Op::Parameter:
        return next_parameter(node.dtype);
      case Op::Constant:
        return Strided::of(constant(function_, {node.dtype, node.immediate}));
      case Op::Iota:
        return Strided::counting(function_, node.shape);
      case Op::Arith:
        return print_arith(node, operands_of(node));
      case Op::View:
        return value(node.operands[0]).viewed(node.view());
      case Op::Gather:
        return print_gather(node, operands_of(node));
      case Op::Pad:
        return moved(print_pad, node);
      case Op::Concat:
        return moved(print_concat, node);
      case Op::Update:
        return moved(print_update, node);
      case Op::Reduce:
        return print_reduce(node, value(node.operands[0]));
      case Op::Scan:
        return print_scan(node, value(node.operands[0]));
      case Op::Sort:
        return print_sort(node, value(node.operands[0]));
      case Op::Loop: {
        Strideds tensors;
        for (const int operand : part(node.operands, 0, LoopParts(node).tensors()))
          tensors.push_back(value(operand));
        return print_loop(graph_, node, tensors, precision_);
      }
      case Op::Matmul:
        return print_matmul(node, operands_of(node), precision_);
      case Op::Convolution:
      case Op::Correlation: {
        const Padded input = padded_input(node);
        return print_convolution(node, input, value(node.operands[1]), precision_);
      }
      case Op::Copy:
        return print_copy(node, value(node.operands[0]));
      case Op::Check:
        return check(value(node.operands[0]));
      default:
        fail(traits_of(node.op).name, " has no form in StableHLO");
    }
  }

  const Graph& graph_;
  Precision precision_;
  std::vector<bool> live_;
  std::vector<std::optional<Strided>> values_;
  Function function_;
  Printed printed_;
  std::map<int, Input> inputs_;  // By storage.
  Tensor parameters_;
  int64_t parameters_read_ = 0;
  std::optional<Tensor> verdict_;
};

}  // namespace

Printed print(const Graph& graph, Precision precision) { return Printer(graph, precision).print(); }

Module print_window_read(Array whole, int64_t length) {
  Function function;
  const Tensor all = function.argument(whole);
  const Tensor start = reshape(function.argument({DType::I64, 1}), {});
  const Tensor window = dynamic_slice(all, {start}, {length});
  return std::move(function).finish({window});
}

Module print_window_write(Array whole, int64_t length) {
  Function function;
  const Tensor all = function.argument(whole);
  const Tensor start = reshape(function.argument({DType::I64, 1}), {});
  const Tensor part = function.argument({whole.dtype, length});
  const Tensor changed = bitcast(dynamic_update(as_bits(all), as_bits(part), {start}), whole.dtype);
  function.donate(0, 0);
  return std::move(function).finish({changed});
}

}  // namespace wick::xla
