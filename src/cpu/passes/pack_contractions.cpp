#include "cpu/model/tiles.h"
#include "cpu/passes/invariants.h"
#include "cpu/passes/packing.h"
#include "cpu/passes/pipeline.h"
#include "ir/dots.h"
#include "ir/loop.h"

namespace wick {
namespace packing {
namespace {

// A transposed left operand is copied first if this many columns will read it. Far fewer do
// if its stride is a multiple of 1 KiB, which maps all its rows to the same few cache sets.
constexpr int64_t kColumnsWorthTransposing = 128;
// A tile of 64-byte vectors has twice the work for each line that it reads, which hides the misses.
constexpr int64_t kColumnsWorthTransposingForWideTiles = 1024;
// About the least that is worth a core.
constexpr int64_t kRowsOfTask = 8;
constexpr int64_t kColumnsOfTask = 32;
constexpr int64_t kShortestPartOfSum = 512;

/// `b` without its leading axes, if it is one matrix, and all of a storage.
std::optional<Value> as_stored_matrix(Value b) {
  b = without_repeats(b, b.rank() - 2);
  if (source_of(b).node().op != Op::Input || !coincide(b.numel(), source_of(b).numel()) ||
      !coincide(b.numel(), b.size(-2) * b.size(-1)))
    return std::nullopt;
  b = reshape(b, part(b.shape(), -2));
  const View map = view_of(b);
  return map.permuted(map.memory_order()).is_contiguous() ? std::optional(b) : std::nullopt;
}

/// With few queries, attention takes as long as reading its keys and values, so they stay narrow.
Values with_narrow_cache(Values operands) {
  const Value key = before_widening(operands[1]);
  const Value value = before_widening(operands[2]);
  if (key.dtype() != operands[1].dtype() && key.dtype() == value.dtype() &&
      operands[0].size(3) < kFewestFusedQueries) {
    operands[1] = key;
    operands[2] = value;
  }
  return operands;
}

DType sum_type(Op op, DType left, int64_t form) {
  const bool sums_floats = (form & kNibbles) != 0 || (op == Op::Depthwise && !is_float(left));
  return sums_floats ? DType::F32 : wick::sum_type(left);
}

/// Whether `a` is read across rows that lie far apart, and often enough to repay a transposed copy.
bool is_worth_transposing(Value a, Extent columns, const Target& target) {
  const int64_t line = kernels::kLineBytes / size_of(a.dtype());
  const Words strides = hints_of(view_of(a).strides);
  const int64_t enough = target.vector_bytes >= kernels::kLineBytes
                             ? kColumnsWorthTransposingForWideTiles
                         : strides.back() % (16 * line) == 0 ? 2 * line
                                                             : kColumnsWorthTransposing;
  return strides.end()[-2] == 1 && strides.back() >= 8 * line && a.size(-2).hint() >= 4 * line &&
         columns.hint() >= enough;
}

/// How many parts to cut a long sum into, where the results are too few to give each core some.
int64_t parts_of_sum(Value a, Value b, const Target& target) {
  if (target.cores < kernels::kManyCores) return 1;
  const int64_t tiles = ceil_div(a.size(-2).hint(), kRowsOfTask) *
                        numel(part(a.shape(), 0, -2)).hint() *
                        ceil_div(b.size(-1).hint(), kColumnsOfTask);
  int64_t parts = 1;
  while (parts * tiles < target.cores && a.size(-1).hint() >= 2 * parts * kShortestPartOfSum &&
         coincide(a.size(-1) % (2 * parts), 0))
    parts *= 2;
  return parts;
}

}  // namespace

Value before_widening(Value b) {
  const Node& node = b.node();
  if (node.op == Op::View) return view(before_widening(b.operand(0)), node.view());
  if (node.op != Op::Arith || node.arith != Arith::Cast) return b;
  const Value source = b.operand(0);
  if (size_of(source.dtype()) >= size_of(b.dtype()) || size_of(source.dtype()) > 2 ||
      source.dtype() == DType::Bool) {
    return b;
  }
  // A 16-bit float holds every 8-bit integer.
  return is_half(source.dtype()) ? before_widening(source) : source;
}

Value cut_into_panels(Value b, int outer, Extent width) {
  const Extent panels = ceil_div(b.size(-1), width);
  b = pad(b, {0}, {panels * width - b.size(-1)}, b.like({b.dtype(), 0}));
  return move_axis(reshape(b, joined(part(b.shape(), 0, -1), {panels, width})), -2, outer);
}

Value product(Op op, Value a, Value b, int outer, Extent columns, int64_t form) {
  const Shape rows = part(a.shape(), 0, outer);
  b = broadcast(b, joined(rows, part(b.shape(), outer)));
  return a.graph().add({.op = op,
                        .dtype = sum_type(op, a.dtype(), form),
                        .shape = joined(rows, {columns}),
                        .immediate = form},
                       {a, b});
}

Value Packer::stored(Value packed) const {
  if (!is_invariant) return copy(packed);
  const std::optional<Value> matrix = original ? as_stored_matrix(*original) : original;
  if (!matrix) return keep(packed);
  return packed.graph().add({.op = Op::Keep, .dtype = packed.dtype(), .shape = packed.shape()},
                            {packed, *matrix});
}

Value Packer::with_packed(Op op, Value a, Value b, int outer, std::optional<int64_t> rows) const {
  const Extent columns = b.size(-1);
  b = without_repeats(b, outer);
  const int64_t batches = numel(part(b.shape(), 0, outer)).hint();
  const DType sums = sum_type(op, a.dtype(), form);
  const kernels::SharedProduct shared{
      batches, rows.value_or(numel(part(a.shape(), 0, outer)).hint() / batches), columns.hint(),
      size_of(sums) / kernels::kBytesPerCycle};
  const Extent width = kernels::panel_width(
      shared, sums,
      kernels::seen_by_tile(target, a.dtype(), (form & kNibbles) != 0, (form & kPairs) != 0),
      op == Op::Depthwise ? 1 : target.cores);
  b = stored(cut_into_panels(b, outer, width));
  const Shape flat =
      joined(part(b.shape(), 0, outer + 1), {numel(part(b.shape(), outer + 1, -1)), width});
  return product(op, a, reshape(b, flat), outer, columns, form);
}

Value Packer::matmul(Value a, Value b) const {
  // A single column would fill one lane of the tile, where a reduction fills them all.
  if (b.size(-1) == 1) return sum(a * transpose(b), {-1});
  if (const auto product = quantized_matmul(*this, a, b)) return *product;
  if (!is_float(a.dtype())) return summed_products(a, b);
  if (const auto product = bfloat16_matmul(*this, a, b)) return *product;
  const Shape shape = joined(part(a.shape(), 0, -1), {b.size(-1)});
  if (const int64_t parts = parts_of_sum(a, b, target); parts > 1) {
    const auto cut = [&](Value x) {
      return joined(part(x.shape(), 0, -2), {parts, a.size(-1) / parts});
    };
    const Value left = transpose(reshape(transpose(a), joined(cut(a), {a.size(-2)})));
    return reshape(sum(whole_matmul(left, reshape(b, joined(cut(b), {b.size(-1)}))), {-3}), shape);
  }
  return whole_matmul(a, b);
}

Value Packer::whole_matmul(Value a, Value b) const {
  const Shape shape = joined(part(a.shape(), 0, -1), {b.size(-1)});
  if (is_worth_transposing(a, b.size(-1), target)) a = copy(a);
  b = before_widening(b);
  Packer packer = *this;
  packer.original = b;
  while (b.rank() <= a.rank()) b = unsqueeze(b, -3);
  const int outer = a.rank() - 1;
  return reshape(is_invariant ? packer.with_packed(Op::Contract, a, b, outer, kRowsOfKeptMatrix)
                              : product(Op::Contract, a, b, outer, b.size(-1)),
                 shape);
}

Value Packer::ragged_matmul(const Node& node, Value a, Value b, Value ends) const {
  b = before_widening(b);
  if (is_invariant) {
    const Extent width = kernels::panel_width(b.size(2).hint(), a.dtype(), target);
    Packer packer = *this;
    // Whole panels are also those of all the matrices side by side.
    if (coincide(b.size(2) % width, 0))
      packer.original = reshape(transpose(b, 0, 1), {b.size(1), b.size(0) * b.size(2)});
    b = packer.stored(cut_into_panels(b, 1, width));
  }
  // The kernel numbers the rows as they lie.
  return a.graph().add(node, {view_of(a).strides[1].hint() == 1 ? a : copy(a), b, ends});
}

Value Packer::loop(const Node& node, Values operands) const {
  Value& weight = operands[LoopParts::kWeight];
  const int64_t rows = ceil_div<int64_t>(node.shape[1].hint(), target.cores);
  weight = stored(cut_into_panels(
      weight, 0, kernels::loop_panel_width(rows, weight.size(1).hint(), node.dtype, target)));
  return weight.graph().add(node, operands);
}

}  // namespace packing

Graph pack_contractions(const Graph& graph, const Target& target, const StorageFacts& storages) {
  const std::vector<Recipe> recipes = find_recipes(graph, storages.changing);
  Values assumptions;
  Graph packed = rewrite(graph, [&](Graph& into, int id, const Values& operands) {
    const Node& node = graph.nodes[id];
    if (node.op == Op::Attention) return into.add(node, packing::with_narrow_cache(operands));
    if (node.op == Op::Loop && operands[LoopParts::kWeight].rank() == 2) {
      return packing::Packer{target, recipes[node.operands[LoopParts::kWeight]].is_worth_keeping()}
          .loop(node, operands);
    }
    if (!is_contraction(node.op) || !is_portable(node.op)) return into.add(node, operands);
    // An empty product has nothing to pack. `simplify` folds it.
    if (numel(node.shape) == 0 || operands[0].numel() == 0) return into.add(node, operands);
    const packing::Packer packer{target, recipes[node.operands[1]].is_worth_keeping(),
                                 storages.may_assume ? &assumptions : nullptr};
    if (node.op == Op::Matmul) return packer.matmul(operands[0], operands[1]);
    if (node.op == Op::RaggedMatmul) {
      return operands[1].rank() == 3
                 ? packer.ragged_matmul(node, operands[0], operands[1], operands[2])
                 : into.add(node, operands);
    }
    if (node.op == Op::Convolution)
      return packing::convolution(packer, node, operands[0], operands[1]);
    return packing::correlation({target, false}, node, operands[0], operands[1]);
  });
  // One check, after all else, so that nothing waits for it.
  if (assumptions.empty()) return packed;
  Value all(&packed, assumptions[0].id());
  for (const Value each : part(assumptions, 1)) all = all & Value(&packed, each.id());
  check(all);
  return packed;
}

}  // namespace wick
