#include <cmath>

#include "ir/build.h"
#include "xla/passes/pipeline.h"

namespace wick::xla {
namespace {

class Attention {
 public:
  Attention(const Node& node, const Values& operands)
      : flags_(node.immediate),
        operands_(operands),
        query_(operands[0]),
        key_(shared(operands[1])),
        value_(shared(operands[2])),
        scale_(operands[3]) {}

  Values forward() const {
    const Value all = scores(4);
    Value largest = reduce(Arith::Max, all, {-1});
    largest = where(equal(largest, -INFINITY), 0, largest);
    const Value weights = exp(all - largest);
    Value total = sum(weights, {-1});
    if ((flags_ & kEmptyRowsAreNan) == 0) total = where(equal(total, 0), 1, total);
    return {by_position(matmul(weights, value_) / total), largest + log(total)};
  }

  Values backward() const {
    const Value gradient = operands_[4];
    const Value weights = exp(scores(7) - unsqueeze(operands_[5], -1));
    const Value slopes =
        weights * (matmul(gradient, transpose(value_)) - unsqueeze(operands_[6], -1)) * scale_;
    return {by_position(matmul(slopes, key_)), over_queries(slopes, query_),
            over_queries(weights, gradient)};
  }

 private:
  /// For each query head of a group.
  Value shared(Value x) const {
    return broadcast(unsqueeze(x, 2), joined(part(query_.shape(), 0, 3), part(x.shape(), 2)));
  }

  static Value by_position(Value x) { return move_axis(x, -2, 1); }

  /// The gradient of a key or a value, from all the queries of its group.
  static Value over_queries(Value weights, Value rows) {
    const auto merged = [](Value x) {
      return reshape(x, {x.size(0), x.size(1), x.size(2) * x.size(3), x.size(4)});
    };
    return by_position(matmul(transpose(merged(weights)), merged(rows)));
  }

  /// `mask` is the place that one would have among the operands.
  Value scores(int mask) const {
    Value all = matmul(query_, transpose(key_)) * scale_;
    if (mask < count(operands_)) all = all + operands_[mask];
    if ((flags_ & kMaskFills) != 0)
      all = where(equal(operands_[mask], INFINITY), operands_.back(), all);
    if ((flags_ & kCausal) == 0) return all;
    const auto place = [&](int64_t axis) { return coordinate(all.graph(), all.shape(), axis); };
    return where(place(-1) <= place(-2), all, -INFINITY);
  }

  int64_t flags_;
  const Values& operands_;
  Value query_, key_, value_, scale_;
};

/// The same view of the one piece that it lies in, if it does.
std::optional<Value> view_of_piece(View map, const Values& pieces) {
  Extent lowest = map.offset;
  Extent highest = map.offset;
  for (int axis = 0; axis < map.rank(); ++axis)
    (map.strides[axis] < 0 ? lowest : highest) += map.strides[axis] * (map.shape[axis] - 1);
  Extent start = 0;
  for (const Value piece : pieces) {
    if (start <= lowest && highest < start + piece.numel())
      return view(piece, {map.shape, map.strides, map.offset - start});
    start += piece.numel();
  }
  return std::nullopt;
}

}  // namespace

Graph expand_attention(const Graph& graph) {
  std::map<int, Values> results;  // By node.
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op == Op::View && results.contains(node.operands[0])) {
      if (const auto part = view_of_piece(node.view(), results.at(node.operands[0]))) return *part;
    }
    if (node.op != Op::Attention && node.op != Op::AttentionGradient)
      return into.add(node, operands);
    const Attention attention(node, operands);
    Values pieces = results[id] =
        node.op == Op::Attention ? attention.forward() : attention.backward();
    for (Value& piece : pieces) piece = flatten(piece);
    return concat(pieces, 0);
  });
}

}  // namespace wick::xla
