#include "loops/math/vector_math.h"

#include "loops/math/error_functions.h"
#include "loops/math/exponential.h"
#include "loops/math/hyperbolic.h"
#include "loops/math/logarithm.h"
#include "loops/math/power.h"
#include "loops/math/trigonometric.h"
#include "support/error.h"

namespace wick::loops {

Reg elementary(Arith function, const Regs& operands) {
  const Reg x = operands.front();
  if (x.dtype() != DType::F32 && x.dtype() != DType::F64) {
    fail(name_of(function), " takes f32 or f64, not ", x.dtype());
  }
  switch (function) {
    case Arith::Exp:
      return math::exp(x);
    case Arith::Exp2:
      return math::exp2(x);
    case Arith::Expm1:
      return math::expm1(x);
    case Arith::Log:
      return math::log(x);
    case Arith::Log2:
      return math::log2(x);
    case Arith::Log10:
      return math::log10(x);
    case Arith::Log1p:
      return math::log1p(x);
    case Arith::Sin:
      return math::sin(x);
    case Arith::Cos:
      return math::cos(x);
    case Arith::Tan:
      return math::tan(x);
    case Arith::Asin:
      return math::asin(x);
    case Arith::Acos:
      return math::acos(x);
    case Arith::Atan:
      return math::atan(x);
    case Arith::Sinh:
      return math::sinh(x);
    case Arith::Cosh:
      return math::cosh(x);
    case Arith::Tanh:
      return math::tanh(x);
    case Arith::Asinh:
      return math::asinh(x);
    case Arith::Acosh:
      return math::acosh(x);
    case Arith::Atanh:
      return math::atanh(x);
    case Arith::Erf:
      return math::erf(x);
    case Arith::Erfc:
      return math::erfc(x);
    case Arith::Erfinv:
      return math::erfinv(x);
    case Arith::Atan2:
      return math::atan2(operands[0], operands[1]);
    case Arith::Pow:
      return math::pow(operands[0], operands[1]);
    default:
      fail(name_of(function), " is not an elementary function");
  }
}

}  // namespace wick::loops
