add.Tensor: {exact: true}
sub.Tensor: {exact: true, dtypes: number}
mul.Tensor: {arith: Mul, exact: true, unrounded: [other]}
div.Tensor: {arith: Div, exact: true, unrounded: [other]}
div.Tensor_mode: {dtypes: number, unrounded: [other]}
floor_divide: {common: promoted, dtypes: number, pointwise: true, unrounded: [other]}
fmod.Tensor: {dtypes: number}  # Not exact: eager gives NaN where the quotient overflows.
remainder.Tensor: {dtypes: number}
remainder.Scalar_Tensor: {common: promoted, dtypes: number}
neg: {arith: Neg, dtypes: number, exact: true}
abs: {arith: Abs, dtypes: number, exact: true}
sign: {exact: true}
sgn: {lowering: sign, exact: true}
signbit: {common: first, exact: true}
copysign.Tensor: {dtypes: float, exact: true}
reciprocal: {exact: true}
addcmul: {dtypes: number, unrounded: [value]}
addcdiv: {dtypes: float, unrounded: [value]}
lerp.Tensor: {dtypes: float}
lerp.Scalar: {dtypes: float, unrounded: [weight]}
pow.Tensor_Tensor: {dtypes: number}
pow.Tensor_Scalar:
  {lowering: pow_constant, dtypes: number, as_is: [exponent], structural: [exponent], common_type: true}
maximum: {arith: Max}
minimum: {arith: Min}
fmax: {}
fmin: {}
clamp: {dtypes: number}
clamp.Tensor: {lowering: clamp_by_tensors}
clamp_min.Tensor: {arith: Max}
clamp_max.Tensor: {arith: Min}
clamp_min: {arith: Max, dtypes: number}
clamp_max: {arith: Min, dtypes: number}
floor: {dtypes: number, exact: true}
ceil: {dtypes: number, exact: true}
trunc: {dtypes: number, exact: true}
round: {dtypes: number, exact: true}
frac: {dtypes: float}
nan_to_num.out: {result_type: true, pointwise: true, results: [contiguous], exact: true}
round.decimals: {dtypes: float}
heaviside: {exact: true}
