// Recognises softmax(q k * scale + bias) v, where a mask may also replace scores by a scalar.

#include <cmath>

#include "ir/build.h"
#include "passes/passes.h"

namespace wick {
namespace {

// Between the product and the softmax. It bounds the search.
constexpr int kMostSteps = 8;

/// One elementwise step on the way from the product to the softmax.
struct ScoreStep {
  int node;
  int position;  // Of the scores among its operands.
};

/// Nodes of the old graph.
struct Match {
  int product = -1;
  int scores = -1;
  std::vector<ScoreStep> steps;  // From the product on.
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), users_(graph.nodes.size()) {
    const std::vector<bool> live = graph.live();
    for (int id = 0; id < count(graph.nodes); ++id) {
      if (!live[id]) continue;
      for (const int operand : node(id).operands) ++users_[operand];
    }
    for (const Output& output : graph.outputs) ++users_[output.node];
  }

  std::optional<Match> match(const Node& last) const {
    if (last.op != Op::Matmul || last.shape.end()[-2].hint() < kFewestFusedQueries)
      return std::nullopt;
    Match found{.scores = softmax_operand(only_use(last.operands[0]))};
    if (found.scores < 0 || !find_product(found.scores, 2, kMostSteps, found)) return std::nullopt;
    const Node& product = node(found.product);
    const Shape& shape = node(found.scores).shape;
    const bool fits = count(shape) >= 2 && product.shape == node(last.operands[0]).shape &&
                      part(shape, -2) == part(product.shape, -2) &&
                      node(product.operands[0]).shape == last.shape;
    return fits ? std::optional(found) : std::nullopt;
  }

 private:
  const Node& node(int id) const { return graph_.nodes[id]; }
  bool is(int id, Arith arith) const {
    return id >= 0 && node(id).op == Op::Arith && node(id).arith == arith;
  }
  bool is_scalar(int id) const { return node(id).shape.empty(); }

  /// The value under any reshapes, or -1 if anything else needs it.
  int only_use(int id, int users = 1) const {
    if (users_[id] != users) return -1;
    const Node& value = node(id);
    const bool reshapes = value.op == Op::View && value.view().is_contiguous() &&
                          numel(value.shape) == numel(node(value.operands[0]).shape);
    return reshapes ? only_use(value.operands[0]) : id;
  }

  /// What `id` repeats along the last axis, or -1.
  int along_rows(int id) const {
    if (node(id).op != Op::View) return -1;
    const View rows{node(id).shape, View::contiguous(node(node(id).operands[0]).shape).strides, 0};
    return rows.strides.size() == rows.shape.size() && same_positions(node(id).view(), rows)
               ? node(id).operands[0]
               : -1;
  }

  bool reduces_rows(int id, Arith combine, int source) const {
    return id >= 0 && node(id).op == Op::Reduce && node(id).arith == combine &&
           node(id).operands[0] == source &&
           node(id).axes("axes") == Axes{count(node(id).shape) - 1};
  }

  /// The x of exp(x - max(x)) * (1 / sum(exp(x - max(x)))), or -1.
  int softmax_operand(int id) const {
    if (!is(id, Arith::Mul)) return -1;
    const int powers = node(id).operands[0];
    const int inverse = along_rows(node(id).operands[1]);
    if (!is(powers, Arith::Exp) || users_[powers] != 2 || !is(inverse, Arith::Div)) return -1;
    const Node& one = node(node(inverse).operands[0]);
    const int shifted = node(powers).operands[0];
    if (one.op != Op::Constant || Literal{one.dtype, one.immediate}.as_real() != 1 ||
        !reduces_rows(node(inverse).operands[1], Arith::Add, powers) || !is(shifted, Arith::Sub)) {
      return -1;
    }
    const int x = node(shifted).operands[0];
    return reduces_rows(along_rows(node(shifted).operands[1]), Arith::Max, x) ? x : -1;
  }

  bool carries_scores(const Node& step, int position) const {
    const auto operand_is_scalar = [&](int i) { return is_scalar(step.operands[i]); };
    switch (step.arith) {
      case Arith::Add:
        return true;
      case Arith::Sub:
        return position == 0;
      case Arith::Mul:
        return operand_is_scalar(1 - position);
      case Arith::Div:
        return position == 0 && operand_is_scalar(1);
      case Arith::MulAdd:
        return position == 2 || operand_is_scalar(1 - position);
      case Arith::Select:
        return position > 0 && operand_is_scalar(3 - position);
      default:
        return false;
    }
  }

  bool find_product(int id, int users, int steps_left, Match& found) const {
    id = only_use(id, users);
    if (id < 0) return false;
    const Node& step = node(id);
    if (step.op == Op::Matmul) {
      found.product = id;
      return true;
    }
    // The kernel replaces scores last of all.
    const bool is_last = steps_left == kMostSteps;
    if (step.op != Op::Arith || steps_left == 0 || (step.arith == Arith::Select && !is_last))
      return false;
    for (int position = 0; position < count(step.operands); ++position) {
      if (is_scalar(step.operands[position]) || !carries_scores(step, position) ||
          !find_product(step.operands[position], 1, steps_left - 1, found)) {
        continue;
      }
      found.steps.push_back({id, position});
      return true;
    }
    return false;
  }

  const Graph& graph_;
  std::vector<int> users_;
};

/// `x` in the scores' shape, but with extent 1 wherever it only repeats, so that a mask stays
/// small.
Value compact(Value x, const Shape& shape) {
  return x.rank() == 0 ? x : without_repeats(reshape(x, shape), count(shape));
}

/// The scores as the product times `scale`, plus `bias`.
struct Scores {
  Value scale;
  std::optional<Value> bias;
  std::optional<Value> fill;

  void add(Value term) { bias = bias ? *bias + term : term; }
  void multiply(Value factor) {
    scale = scale * factor;
    if (bias) bias = *bias * factor;
  }

  void apply(Arith arith, const Values& operands, int position) {
    if (arith == Arith::Add) return add(operands[1 - position]);
    if (arith == Arith::Sub) return add(-operands[1]);
    if (arith == Arith::Mul) return multiply(operands[1 - position]);
    if (arith == Arith::Div) return multiply(1 / operands[1]);
    if (arith == Arith::MulAdd && position == 2) return add(operands[0] * operands[1]);
    if (arith == Arith::MulAdd) {
      multiply(operands[1 - position]);
      return add(operands[2]);
    }
    // An infinite bias makes its row NaN, and must not be taken for the mark of a fill.
    const Value kept =
        bias ? where(equal(*bias, INFINITY), NAN, *bias) : scale.like({scale.dtype(), 0});
    bias = position == 1 ? where(operands[0], kept, INFINITY) : where(operands[0], INFINITY, kept);
    fill = operands[3 - position];
  }
};

Value fused(const Graph& graph, const Match& match, const Values& rebuilt, Value value) {
  const Shape& shape = graph.nodes[match.scores].shape;
  Scores scores{value.like(Literal::real(value.dtype(), 1))};
  for (const auto [id, position] : match.steps) {
    Values operands;
    for (const int operand : graph.nodes[id].operands)
      operands.push_back(compact(rebuilt[operand], shape));
    scores.apply(graph.nodes[id].arith, operands, position);
  }

  const Shape batch = part(shape, 0, -2);
  const Shape heads = {batch.empty() ? 1 : batch[0], batch.empty() ? 1 : numel(part(batch, 1))};
  const auto by_head = [&](Value x) { return reshape(x, joined(heads, part(x.shape(), -2))); };
  // The product itself may have become the result of an earlier attention.
  const std::vector<int>& factors = graph.nodes[match.product].operands;
  const Value query = by_head(rebuilt[factors[0]]);
  Values operands = {unsqueeze(query, 2), transpose(by_head(rebuilt[factors[1]])), by_head(value),
                     scores.scale};
  if (scores.bias) {
    // The kernel reads whole rows of the mask.
    const Value rows = copy(broadcast(
        *scores.bias, broadcast_shape({*scores.bias, iota(value.graph(), shape.back())})));
    operands.push_back(unsqueeze(by_head(broadcast(rows, shape)), 2));
  }
  if (scores.fill) operands.push_back(*scores.fill);
  const Value flat =
      value.graph().add({.op = Op::Attention,
                         .dtype = value.dtype(),
                         .shape = {query.numel() + numel(part(shape, 0, -1))},
                         .immediate = kEmptyRowsAreNan | (scores.fill ? kMaskFills : 0)},
                        operands);
  const Value result = reshape(slice(flat, 0, 0, query.numel()), transpose(query, 1, 2).shape());
  return reshape(transpose(result, 1, 2), rebuilt[factors[0]].shape());
}

}  // namespace

Graph fuse_attention(const Graph& graph) {
  const Matcher matcher(graph);
  Values rebuilt(graph.nodes.size());
  return rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const std::optional<Match> match = matcher.match(graph.nodes[id]);
    return rebuilt[id] = match ? fused(graph, *match, rebuilt, operands[1])
                               : into.add(graph.nodes[id], operands);
  });
}

}  // namespace wick
