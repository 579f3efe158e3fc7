// A loop, as a `while` that carries its count, all its states so far, the latest, and its operands.

#include "ir/loop.h"

#include <map>

#include "xla/hlo/arithmetic.h"
#include "xla/hlo/operations.h"
#include "xla/hlo/primitives.h"

namespace wick::xla {
namespace {

enum Carried : uint8_t { kCount, kStates, kLatest, kWeight, kInputs };

/// From [b, parts, h] to a [b, h] for each part.
Strideds parts_of(const Tensor& all) {
  const Words shape = {all.shape[0], all.shape[2]};
  Strideds parts;
  for (int64_t i = 0; i < all.shape[1]; ++i)
    parts.push_back(
        Strided::of(reshape(slice(all, {0, i, 0}, {shape[0], 1, shape[1]}, {1, 1, 1}), shape)));
  return parts;
}

Tensor next_state(const Graph& graph, const Node& loop, const Strideds& arguments) {
  Function& function = *arguments[0].source.function;
  const Shape shape = arguments[0].map.shape;
  std::map<int, Strided> values;
  for (const int id : body_of(graph, loop)) {
    Node node = graph.nodes[id];
    node.shape = shape;
    Strideds operands;
    for (const int operand : node.operands) operands.push_back(values.at(operand));
    values[id] = node.op == Op::Argument ? arguments[node.immediate]
                 : node.op == Op::Arith
                     ? print_arith(node, operands)
                     : Strided::of(constant(function, {node.dtype, node.immediate}))
                           .viewed(View::constant(shape));
  }
  Tensors parts;
  for (const int result : part(loop.operands, LoopParts(loop).tensors()))
    parts.push_back(reshape(values.at(result).tensor(), {shape[0].hint(), 1, shape[1].hint()}));
  return concat(parts, 1);
}

Tensors step(const Graph& graph, const Node& loop, Tensors carried, Precision precision) {
  const LoopParts parts(loop);
  const int64_t rows = loop.shape[1].hint();
  const int64_t width = loop.shape[3].hint();
  const Tensor count = carried[kCount];
  const Tensor zero = filled(count, 0);
  const Tensor next_count = elementwise(Arith::Add, {count, filled(count, 1)});
  const Tensor time =
      parts.runs_backwards
          ? elementwise(Arith::Sub, {filled(count, loop.shape[0].hint() - 1), next_count})
          : count;
  const Tensor fed =
      reshape(slice(carried[kLatest], {0, 0, 0}, {rows, parts.fed, width}, {1, 1, 1}),
              {rows, parts.fed * width});
  const Strided products =
      print_matmul({.op = Op::Matmul, .dtype = loop.dtype, .shape = {rows, parts.products * width}},
                   {Strided::of(fed), Strided::of(carried[kWeight])}, precision);
  LoopArguments<Strided> arguments{
      parts_of(reshape(products.tensor(), {rows, parts.products, width})),
      parts_of(carried[kLatest])};
  for (const Tensor& input : part(carried, kInputs)) {
    arguments.inputs.push_back(Strided::of(
        reshape(dynamic_slice(input, {time, zero, zero}, {1, rows, width}), {rows, width})));
  }
  carried[kLatest] = next_state(graph, loop, arguments.in_order());
  carried[kStates] =
      dynamic_update(carried[kStates], reshape(carried[kLatest], {1, rows, parts.parts, width}),
                     {parts.runs_backwards ? time : next_count, zero, zero, zero});
  carried[kCount] = next_count;
  return carried;
}

}  // namespace

Strided print_loop(const Graph& graph, const Node& node, const Strideds& tensors,
                   Precision precision) {
  const Tensor first = tensors[LoopParts::kFirstState].tensor();
  Function& function = *first.function;
  Tensors carried = {constant(function, {DType::I64, 0}),
                     broadcast(first, hints_of(node.shape), {1, 2, 3}), first,
                     tensors[LoopParts::kWeight].tensor()};
  for (const Strided& input : part(tensors, LoopParts::kFirstInput))
    carried.push_back(input.tensor());
  const std::string goes_on = function.region(carried, [&](const Tensors& now) {
    return Tensors{
        elementwise(Arith::Lt, {now[kCount], filled(now[kCount], node.shape[0].hint() - 1)})};
  });
  const std::string body = function.region(
      carried, [&](const Tensors& now) { return step(graph, node, now, precision); });
  return Strided::of(
      function.add_all("stablehlo.while", carried, carried, "", goes_on + "}, {" + body)[kStates]);
}

}  // namespace wick::xla
