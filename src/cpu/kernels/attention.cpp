#include "cpu/kernels/attention.h"

namespace wick::kernels::attention {

using loops::Reg;
using loops::Regs;

Arguments<Extent> arguments_of(const Routine& attention, const Words& replay) {
  Arguments<Extent> arguments{.result = attention.result};
  for (const Access& operand : attention.operands)
    arguments.operands.push_back(kernels::arguments_of(operand, replay));
  return arguments;
}

Reg address_in(const ViewArguments<Reg>& operand, DType dtype, const Regs& index) {
  Reg address = start_of(operand, dtype);
  for (int axis = 0; axis < count(index); ++axis)
    address = address.builder->advance(address, index[axis] * operand.strides[axis]);
  return address;
}

Reg masked(Reg score, Reg mask, int64_t flags, const std::vector<ViewArguments<Reg>>& operands) {
  if ((flags & kMaskFills) == 0) return score + mask;
  return where(equal(mask, INFINITY), mask.builder->load(start_of(operands.back(), mask.dtype())),
               score + mask);
}

Reg end_of_visible(Reg mask, Reg keys, Reg known, int lanes) {
  loops::Builder& builder = *mask.builder;
  const Regs ends = builder.loop(
      known, keys, lanes, {builder.splat(known, lanes)}, [&](Reg first, const Regs& before) {
        const Reg inside = tail_mask(keys - first, lanes);
        const Reg shown =
            unequal(builder.load(builder.advance(mask, first), lanes, inside), -INFINITY);
        return Regs{
            where(shown & inside, builder.lane_index(DType::I64, lanes) + (first + 1), before[0])};
      });
  return builder.fold(Arith::Max, ends[0]);
}

}  // namespace wick::kernels::attention
