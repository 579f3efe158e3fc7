#include "loops/builder.h"

#include <algorithm>

#include "support/error.h"

namespace wick::loops {
namespace {

std::vector<int> ids_of(const Regs& regs) {
  std::vector<int> ids;
  for (const Reg reg : regs) {
    if (reg) ids.push_back(reg.id);
  }
  return ids;
}

}  // namespace

Type Reg::type() const { return (*builder)[*this].type; }
Reg Reg::like(Literal literal) const { return builder->constant(literal); }
Reg Reg::apply(Arith arith, Regs operands) {
  Builder& builder = *operands[0].builder;
  const auto is_index = [](Reg x) { return x.dtype() == DType::I64 && x.lanes() == 1; };
  if ((arith != Arith::Div && arith != Arith::Rem) || !std::ranges::all_of(operands, is_index) ||
      builder[operands[1]].kind == Kind::Constant)
    return builder.arith(arith, std::move(operands));
  // A division of integers needs guards against traps, and would be half of a small kernel's code.
  const Reg quotient = builder.cast(
      builder.cast(operands[0], DType::F64) / builder.cast(operands[1], DType::F64), DType::I64);
  return arith == Arith::Div ? quotient : operands[0] - quotient * operands[1];
}

Builder::Builder(std::string name) { kernel_.name = std::move(name); }

Reg Builder::create(Instruction instruction, int depth) {
  kernel_.instructions.push_back(std::move(instruction));
  depths_.push_back(depth);
  return {this, count(depths_) - 1};
}

Reg Builder::pure(Kind kind, Type type, const Regs& operands, int64_t immediate, Arith arith) {
  std::vector<int> ids = ids_of(operands);
  Words key = {static_cast<int64_t>(kind), static_cast<int64_t>(type.dtype), type.lanes, immediate,
               static_cast<int64_t>(arith)};
  append_list(key, ids);
  const auto [entry, is_new] = shared_.try_emplace(std::move(key), count(depths_));
  if (!is_new) return {this, entry->second};
  int depth = 0;
  for (const int id : ids) depth = std::max(depth, depths_[id]);
  // An open loop joins its parent's body only when it closes, so this lands before it.
  open_[depth].push_back(entry->second);
  return create({kind, type, std::move(ids), immediate, arith}, depth);
}

Reg Builder::ordered(Kind kind, Type type, const Regs& operands, int64_t immediate) {
  const Reg reg = create({kind, type, ids_of(operands), immediate}, count(open_) - 1);
  open_.back().push_back(reg.id);
  return reg;
}

Reg Builder::constant(Literal literal) {
  return pure(Kind::Constant, {literal.dtype}, {}, literal.bits);
}
Reg Builder::argument(int position) { return pure(Kind::Argument, {}, {}, position); }
Reg Builder::buffer(Reg number, DType dtype) {
  return pure(Kind::Buffer, {dtype, 1, true}, {number});
}
Reg Builder::begin() { return pure(Kind::Begin, {}, {}); }
Reg Builder::end() { return pure(Kind::End, {}, {}); }

Reg Builder::workspace(DType dtype) { return pure(Kind::Workspace, {dtype, 1, true}, {}); }

Reg Builder::scratch(DType dtype, int64_t elements) {
  const Reg reg = create({Kind::Scratch, {dtype, 1, true}, {}, elements}, 0);
  open_[0].insert(open_[0].begin(), reg.id);
  return reg;
}

std::optional<int64_t> Builder::known_integer(Reg reg) const {
  const Instruction& instruction = (*this)[reg];
  if (instruction.kind != Kind::Constant || is_float(reg.dtype())) return std::nullopt;
  return instruction.immediate;
}

// Generators write address arithmetic in full, and leave the trivial terms to this.
Reg Builder::simplify_integers(Arith arith, const Regs& operands) {
  if (operands.size() != 2) return {};
  for (const int side : {0, 1}) {
    const std::optional<int64_t> known = known_integer(operands[side]);
    const Reg other = operands[1 - side];
    if ((arith == Arith::Add && known == 0) || (arith == Arith::Mul && known == 1)) return other;
    if (arith == Arith::Mul && known == 0) return operands[side];
  }
  return {};
}

Reg Builder::arith(Arith arith, Regs operands) {
  const DType dtype = operands.back().dtype();
  int lanes = 1;
  for (int i = 0; i < count(operands); ++i) {
    const DType expected = arith == Arith::Select && i == 0 ? DType::Bool : dtype;
    if (operands[i].dtype() != expected) {
      fail(name_of(arith), " in kernel ", kernel_.name, " mixes ", operands[i].dtype(), " and ",
           expected);
    }
    lanes = std::max(lanes, operands[i].lanes());
  }
  if (const Reg simpler = simplify_integers(arith, operands)) return splat(simpler, lanes);
  for (Reg& operand : operands) operand = splat(operand, lanes);
  return pure(Kind::Arith, {is_comparison(arith) ? DType::Bool : dtype, lanes}, operands, 0, arith);
}

Reg Builder::cast(Reg value, DType dtype) {
  if (value.dtype() == dtype) return value;
  if (dtype == DType::Bool) return unequal(value, 0);
  return pure(Kind::Arith, {dtype, value.lanes()}, {value}, 0, Arith::Cast);
}

Reg Builder::bitcast(Reg value, DType dtype) {
  if (value.dtype() == dtype) return value;
  return pure(Kind::Arith, {dtype, value.lanes()}, {value}, 0, Arith::Bitcast);
}

Reg Builder::splat(Reg value, int lanes) {
  if (value.lanes() == lanes) return value;
  if (value.lanes() != 1)
    fail("kernel ", kernel_.name, " mixes ", value.lanes(), " and ", lanes, " lanes");
  return pure(Kind::Splat, {value.dtype(), lanes}, {value});
}

Reg Builder::lane_index(DType dtype, int lanes) {
  return lanes == 1 ? constant({dtype, 0}) : pure(Kind::LaneIndex, {dtype, lanes}, {});
}

Reg Builder::fold(Arith combine, Reg vector, int lanes) {
  while (vector.lanes() > lanes) {
    if (vector.lanes() % 2 != 0) fail("cannot halve ", vector.lanes(), " lanes");
    const Type half{vector.dtype(), vector.lanes() / 2};
    vector = arith(combine, {pure(Kind::Slice, half, {vector}, 0),
                             pure(Kind::Slice, half, {vector}, half.lanes)});
  }
  return vector;
}

Regs Builder::transpose(Regs rows) {
  for (int block = 1; block < count(rows); block *= 2) {
    for (int row = 0; row < count(rows); ++row) {
      if ((row & block) != 0) continue;
      const Regs pair = {rows[row], rows[row + block]};
      rows[row] = pure(Kind::Exchange, pair[0].type(), pair, block);
      rows[row + block] = pure(Kind::Exchange, pair[0].type(), pair, -block);
    }
  }
  return rows;
}

Reg Builder::sum_of_each(Regs rows) {
  for (int block = 1; block < count(rows); block *= 2) {
    for (int row = 0; row < count(rows); row += 2 * block) {
      const Regs pair = {rows[row], rows[row + block]};
      rows[row] = pure(Kind::Exchange, pair[0].type(), pair, block) +
                  pure(Kind::Exchange, pair[0].type(), pair, -block);
    }
  }
  return rows[0];
}

Reg Builder::advance(Reg pointer, Reg elements) {
  if (known_integer(elements) == 0) return pointer;
  const int lanes = std::max(pointer.lanes(), elements.lanes());
  return pure(Kind::Advance, {pointer.dtype(), lanes, true}, {pointer, elements});
}

Reg Builder::dot(Reg sums, Reg left, Reg right, DType factors) {
  if (right.dtype() == DType::I16) right = pure(Kind::Widen, {DType::I32, right.lanes()}, {right});
  return pure(Kind::Dot, sums.type(), {sums, splat(left, sums.lanes()), right},
              static_cast<int64_t>(factors));
}

Reg Builder::add_pairs(Reg halves, Reg left, Reg right) {
  return pure(Kind::Pairs, halves.type(), {halves, splat(left, halves.lanes()), right});
}

Reg Builder::add_halves(Reg sums, Reg halves) {
  return dot(sums, constant({DType::I32, 0x10001}), halves, DType::I16);
}

Reg Builder::load(Reg pointer, int lanes, Reg mask) {
  return pure(Kind::Load, {pointer.dtype(), lanes}, {pointer, mask ? splat(mask, lanes) : mask});
}

Reg Builder::reload(Reg pointer, int lanes, Reg mask) {
  return ordered(Kind::Load, {pointer.dtype(), lanes}, {pointer, mask ? splat(mask, lanes) : mask});
}

void Builder::store(Reg pointer, Reg value, Reg mask) {
  ordered(Kind::Store, value.type(), {pointer, value, mask ? splat(mask, value.lanes()) : mask});
}

void Builder::prefetch(Reg pointer, int cache_level) {
  ordered(Kind::Prefetch, {}, {pointer}, cache_level);
}

Regs Builder::loop(Reg begin, Reg end, int64_t step, const Regs& initial,
                   const std::function<Regs(Reg, const Regs&)>& body) {
  Regs operands = {begin, end};
  operands.insert(operands.end(), initial.begin(), initial.end());
  const Reg counter = create({Kind::Loop, {}, ids_of(operands), step}, count(open_));
  const auto variables = [&](Kind kind) {
    Regs regs;
    for (const Reg value : initial)
      regs.push_back(ordered(kind, value.type(), {counter}, count(regs)));
    return regs;
  };

  open_.emplace_back();
  Regs next = body(counter, variables(Kind::Carried));
  for (int i = 0; i < count(next); ++i) next[i] = splat(next[i], initial[i].lanes());
  kernel_.instructions[counter.id].yields = ids_of(next);
  kernel_.instructions[counter.id].body = std::move(open_.back());
  open_.pop_back();
  open_.back().push_back(counter.id);
  return variables(Kind::Final);
}

void Builder::loop(Reg begin, Reg end, int64_t step, const std::function<void(Reg)>& body) {
  loop(begin, end, step, {}, [&](Reg counter, const Regs&) {
    body(counter);
    return Regs{};
  });
}

void Builder::branch(Reg condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  const Reg taken = cast(condition, DType::I64);
  loop(index(0), taken, 1, [&](Reg) { then(); });
  loop(taken, index(1), 1, [&](Reg) { otherwise(); });
}

Kernel Builder::finish() && {
  kernel_.body = std::move(open_[0]);
  return std::move(kernel_);
}

}  // namespace wick::loops
