#include "cpu/passes/dequantized.h"

#include "ir/build.h"

namespace wick::packing {
namespace {

// It keeps the search short. Each step of the formula may bring a cast and a view or two.
constexpr int kDeepestFormula = 12;

bool is_byte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

/// Whether it holds every difference of two bytes.
bool is_wide(DType dtype) { return size_of(dtype) > 1 && !is_half(dtype); }

bool is(Value x, Arith arith) { return x.node().op == Op::Arith && x.node().arith == arith; }

std::optional<Value> as_integer(Value x, int depth) {
  if (!is_float(x.dtype())) return x;
  if (depth == 0 || (x.node().op != Op::View && !(is(x, Arith::Cast) && is_wide(x.dtype()))))
    return std::nullopt;
  const std::optional<Value> source = as_integer(x.operand(0), depth - 1);
  return source && x.node().op == Op::View ? view(*source, x.node().view()) : source;
}

std::optional<Dequantized> find(Value x, int depth) {
  if (is_byte(x.dtype())) return Dequantized{x};
  if (depth == 0 || !is_wide(x.dtype())) return std::nullopt;
  const auto operand = [&](int position) { return broadcast(x.operand(position), x.shape()); };
  std::optional<Dequantized> found;
  if (x.node().op == Op::View && (found = find(x.operand(0), depth - 1))) {
    const auto viewed = [&](const std::optional<Value>& part) {
      return part ? view(*part, x.node().view()) : part;
    };
    return Dequantized{*viewed(found->integers), viewed(found->zero), viewed(found->scale)};
  }
  if (is(x, Arith::Cast) && (found = find(x.operand(0), depth - 1)))
    return found->scale && !is_float(x.dtype()) ? std::nullopt : found;
  if (is(x, Arith::Sub) && (found = find(operand(0), depth - 1))) {
    if (found->zero || found->scale) return std::nullopt;
    found->zero = as_integer(operand(1), depth);
    return found->zero ? found : std::nullopt;
  }
  for (int side = 0; side < 2 && is(x, Arith::Mul) && is_float(x.dtype()); ++side) {
    if (!(found = find(operand(side), depth - 1)) || found->scale) continue;
    found->scale = operand(1 - side);
    return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Dequantized> as_dequantized(Value x) { return find(x, kDeepestFormula); }

}  // namespace wick::packing
