#include "loops/math/remainder.h"

namespace wick::loops {

// While the quotient is an exact integer, one FMA gives the remainder exactly, or that less the
// divisor if the division has rounded up. A vector with any other lane goes to the C library.
Reg float_remainder(Reg a, Reg b) {
  Builder& builder = *a.builder;
  const bool is_single = a.dtype() == DType::F32;
  const Reg dividend = formula(Arith::Abs, a);
  const Reg divisor = formula(Arith::Abs, b);
  const Reg quotient = formula(Arith::Trunc, dividend / divisor);
  Reg rest = formula(Arith::Fma, -quotient, divisor, dividend);
  rest = where(rest < 0, rest + divisor, rest);
  const Reg quick = where(builder.bitcast(a, is_single ? DType::I32 : DType::I64) < 0, -rest, rest);

  const Reg is_hard = ~(quotient < (is_single ? 0x1p22 : 0x1p51)) | is_nan(rest);
  const Reg branches = builder.cast(builder.fold(Arith::Or, is_hard), DType::I64);
  return builder.loop(builder.index(0), branches, 1, {quick, builder.splat(a, quick.lanes())},
                      [&](Reg, const Regs& values) {
                        return Regs{values[1] % b, values[1]};
                      })[0];
}

}  // namespace wick::loops
