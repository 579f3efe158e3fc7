#include "reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/error.h"

namespace wick {
namespace {

int64_t volume(const Words& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

int64_t position_of(const Words& index, const Words& shape) {
  int64_t position = 0;
  for (int i = 0; i < count(shape); ++i) position = position * shape[i] + index[i];
  return position;
}

bool is_inside(const Words& index, const Words& shape) {
  return std::equal(index.begin(), index.end(), shape.begin(),
                    [](int64_t i, int64_t extent) { return i >= 0 && i < extent; });
}

template <typename Visit>
void for_each_index(const Words& shape, const Visit& visit) {
  Words index(shape.size());
  for (int64_t position = 0, end = volume(shape); position < end; ++position) {
    visit(position, index);
    for (int i = count(shape) - 1; i >= 0 && ++index[i] == shape[i]; --i) index[i] = 0;
  }
}

double real_arith(Arith arith, double a, double b, double c) {
  // clang-format off
  switch (arith) {
    case Arith::Add: return a + b;
    case Arith::Sub: return a - b;
    case Arith::Mul: return a * b;
    case Arith::Div: return a / b;
    case Arith::Rem: return std::fmod(a, b);
    case Arith::Fma: case Arith::MulAdd: return std::fma(a, b, c);
    case Arith::Neg: return -a;
    case Arith::Abs: return std::abs(a);
    case Arith::Min: return std::isnan(b) || b < a ? b : a;
    case Arith::Max: return std::isnan(b) || b > a ? b : a;
    case Arith::Eq: return a == b;
    case Arith::Ne: return a != b;
    case Arith::Lt: return a < b;
    case Arith::Le: return a <= b;
    case Arith::Cast: return a;
    case Arith::Sqrt: return std::sqrt(a);
    case Arith::Floor: return std::floor(a);
    case Arith::Ceil: return std::ceil(a);
    case Arith::Trunc: return std::trunc(a);
    case Arith::Round: return std::nearbyint(a);
    case Arith::Exp: return std::exp(a);
    default: fail("the reference lacks ", name_of(arith), " on floats");
  }
  // clang-format on
}

int64_t integer_arith(Arith arith, int width, int64_t a, int64_t b) {
  const auto wrap = [](int64_t value) { return static_cast<uint64_t>(value); };
  // clang-format off
  switch (arith) {
    case Arith::Add: return static_cast<int64_t>(wrap(a) + wrap(b));
    case Arith::Sub: return static_cast<int64_t>(wrap(a) - wrap(b));
    case Arith::Mul: return static_cast<int64_t>(wrap(a) * wrap(b));
    case Arith::Div: return a / b;
    case Arith::Rem: return a % b;
    case Arith::Neg: return static_cast<int64_t>(-wrap(a));
    case Arith::Abs: return std::abs(a);
    case Arith::Min: return std::min(a, b);
    case Arith::Max: return std::max(a, b);
    case Arith::And: return a & b;
    case Arith::Or: return a | b;
    case Arith::Xor: return a ^ b;
    case Arith::Shl: return a << (b & (width - 1));
    case Arith::Shr: return a >> (b & (width - 1));
    case Arith::Eq: return a == b;
    case Arith::Ne: return a != b;
    case Arith::Lt: return a < b;
    case Arith::Le: return a <= b;
    case Arith::Cast: return a;
    default: fail("the reference lacks ", name_of(arith), " on integers");
  }
  // clang-format on
}

Literal apply(Arith arith, DType dtype, Literal a, Literal b = {}, Literal c = {}) {
  if (arith == Arith::Select) return a.bits != 0 ? b : c;
  if (is_float(a.dtype))
    return Literal::real(dtype, real_arith(arith, a.as_real(), b.as_real(), c.as_real()));
  return Literal::integer(dtype, integer_arith(arith, 8 * size_of(a.dtype), a.bits, b.bits));
}

struct Tensor {
  Words shape;
  Elements elements;

  const Literal& at(const Words& index) const { return elements.at(position_of(index, shape)); }
};

class NodeEvaluator {
 public:
  NodeEvaluator(const Node& node, const std::vector<Tensor>& values)
      : node_(node), values_(values), shape_(hints_of(node.shape)) {}

  Elements evaluate() const {
    if (node_.op == Op::Update) return update();
    if (node_.op == Op::Reduce) return reduce();
    if (node_.op == Op::Sort) return sort();
    Elements result;
    for_each_index(shape_, [&](int64_t position, const Words& index) {
      result.push_back(element(position, index, result));
    });
    return result;
  }

 private:
  const Tensor& operand(int position) const { return values_[node_.operands[position]]; }
  int64_t attribute(int which, int axis = 0) const { return node_.attributes[which][axis].hint(); }

  Literal element(int64_t position, const Words& index, const Elements& earlier) const {
    switch (node_.op) {
      case Op::Constant:
        return {node_.dtype, node_.immediate};
      case Op::Iota:
        return {DType::I64, position};
      case Op::Arith: {
        std::array<Literal, 3> x;
        for (int i = 0; i < count(node_.operands); ++i)
          x[i] = operand(i).elements[operand(i).shape.empty() ? 0 : position];
        return apply(node_.arith, node_.dtype, x[0], x[1], x[2]);
      }
      case Op::View:
        return operand(0).elements.at(through_view(index, 0));
      case Op::Gather: {
        const Words source = with_indices(index, position, 1);
        return is_inside(source, operand(0).shape) ? operand(0).at(source) : Literal{node_.dtype};
      }
      case Op::Pad: {
        Words source = index;
        for (int i = 0; i < count(source); ++i) source[i] -= attribute(0, i);
        return is_inside(source, operand(0).shape) ? operand(0).at(source) : operand(1).elements[0];
      }
      case Op::Concat: {
        Words source = index;
        int piece = 0;
        while (!is_inside(source, operand(piece).shape))
          source[attribute(0)] -= operand(piece++).shape[attribute(0)];
        return operand(piece).at(source);
      }
      case Op::Scan: {
        const Literal next = operand(0).elements[position];
        if (index[attribute(0)] == 0) return next;
        const int64_t step = volume(part(shape_, attribute(0) + 1));
        return apply(node_.arith, node_.dtype, earlier[position - step], next);
      }
      case Op::Matmul:
        return matmul(position);
      case Op::Convolution:
        return convolution(index);
      case Op::Correlation:
        return correlation(index);
      case Op::Copy:
      case Op::Keep:
      case Op::Check:
        return operand(0).elements[position];
      default:
        fail("the reference lacks ", traits_of(node_.op).name);
    }
  }

  /// `strides` is the number of that attribute, which the offset follows.
  int64_t through_view(const Words& index, int strides) const {
    int64_t position = attribute(strides + 1);
    for (int i = 0; i < count(index); ++i) position += index[i] * attribute(strides, i);
    return position;
  }

  Words with_indices(Words index, int64_t position, int first) const {
    for (int i = first; i < count(node_.operands); ++i)
      index.push_back(operand(i).elements[position].bits);
    return index;
  }

  Elements update() const {
    Elements result = operand(0).elements;
    const Words bounds = hints_of(node_.attribute("shape"));
    for_each_index(operand(1).shape, [&](int64_t position, const Words& index) {
      const Words target = with_indices(index, position, 2);
      if (!is_inside(target, bounds)) return;
      Literal& old = result.at(through_view(target, 1));
      const Literal value = operand(1).elements[position];
      old = node_.combines() ? apply(node_.arith, node_.dtype, old, value) : value;
    });
    return result;
  }

  Elements reduce() const {
    const DType wide = is_float(node_.dtype) ? DType::F64 : node_.dtype;
    Elements result(volume(shape_), identity_of(node_.arith, wide));
    for_each_index(operand(0).shape, [&](int64_t position, const Words& index) {
      int64_t target = 0;
      for (int i = 0; i < count(index); ++i) target = target * shape_[i] + index[i] % shape_[i];
      result[target] = apply(node_.arith, wide, result[target], operand(0).elements[position]);
    });
    for (Literal& total : result) total = apply(Arith::Cast, node_.dtype, total);
    return result;
  }

  Elements sort() const {
    Elements result;
    for (int64_t row = 0; row < shape_[0]; ++row) {
      Words order(operand(0).shape[1]);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int64_t i) { return operand(0).at({row, i}).bits; });
      for (const int64_t i : part(order, 0, shape_[1])) result.push_back({DType::I64, i});
    }
    return result;
  }

  Literal matmul(int64_t position) const {
    const int64_t depth = operand(0).shape.back();
    const int64_t columns = shape_.back();
    const int64_t row = position / columns;
    const int64_t batch = row / shape_.end()[-2];
    double total = 0;
    for (int64_t k = 0; k < depth; ++k) {
      total += operand(0).elements[row * depth + k].as_real() *
               operand(1).elements[(batch * depth + k) * columns + position % columns].as_real();
    }
    return Literal::real(node_.dtype, total);
  }

  Literal correlation(const Words& tap) const {
    const Tensor& input = operand(0);
    const Tensor& gradient = operand(1);
    const int64_t groups = input.shape[1] / shape_[1];
    Words positions = gradient.shape;
    positions[1] = 1;
    double total = 0;
    for_each_index(positions, [&](int64_t, Words index) {
      Words source = index;
      index[1] = tap[0];
      source[1] = tap[0] / (shape_[0] / groups) * shape_[1] + tap[1];
      for (int i = 0; i + 2 < count(index); ++i)
        source[2 + i] = index[2 + i] * attribute(0, i) + tap[2 + i] * attribute(1, i);
      total += input.at(source).as_real() * gradient.at(index).as_real();
    });
    return Literal::real(node_.dtype, total);
  }

  Literal convolution(const Words& index) const {
    const Tensor& input = operand(0);
    const Tensor& weight = operand(1);
    const int64_t groups = input.shape[1] / weight.shape[1];
    const Words taps = part(weight.shape, 1);
    const int64_t first_tap = index[1] * volume(taps);
    Words source = index;
    double total = 0;
    for_each_index(taps, [&](int64_t position, const Words& tap) {
      source[1] = index[1] / (shape_[1] / groups) * taps[0] + tap[0];
      for (int i = 0; i + 2 < count(index); ++i)
        source[2 + i] = index[2 + i] * attribute(0, i) + tap[1 + i] * attribute(1, i);
      total += input.at(source).as_real() * weight.elements[first_tap + position].as_real();
    });
    return Literal::real(node_.dtype, total);
  }

  const Node& node_;
  const std::vector<Tensor>& values_;
  Words shape_;
};

Elements library_result(const Node& call, int64_t storage, const std::vector<Tensor>& values) {
  const Axes reads = call.axes("reads");
  const auto written = std::find(reads.begin(), reads.end(), storage);
  const int source = call.operands[written == reads.end() ? 0 : written - reads.begin()];
  return {values[source].elements.rbegin(), values[source].elements.rend()};
}

}  // namespace

std::optional<Contents> evaluate(const Graph& graph, Contents storages,
                                 const Elements& parameters) {
  const std::vector<bool> live = graph.live();
  std::vector<Tensor> values(graph.nodes.size());
  for (int id = 0; id < count(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (!live[id] || node.op == Op::Library) continue;
    auto& [shape, elements] = values[id];
    shape = hints_of(node.shape);
    if (node.op == Op::Input) {
      elements = storages.at(static_cast<int>(node.immediate));
    } else if (node.op == Op::Parameter) {
      elements = {parameters.at(node.immediate)};
    } else if (node.op == Op::Result) {
      elements = library_result(graph.nodes[node.operands[0]], node.immediate, values);
    } else {
      elements = NodeEvaluator(node, values).evaluate();
    }
    if (node.op == Op::Check && elements[0].bits == 0) return std::nullopt;
  }
  for (const Output& output : graph.outputs)
    storages[output.storage] = values[output.node].elements;
  return storages;
}

}  // namespace wick
