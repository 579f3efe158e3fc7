sqrt: {arith: Sqrt}
rsqrt: {}
exp: {arith: Exp}
exp2: {arith: Exp2}
expm1: {arith: Expm1}
log: {arith: Log}
log2: {arith: Log2}
log10: {arith: Log10}
log1p: {arith: Log1p}
sin: {arith: Sin}
cos: {arith: Cos}
tan: {arith: Tan}
asin: {arith: Asin}
acos: {arith: Acos}
atan: {arith: Atan}
atan2: {arith: Atan2}
sinh: {arith: Sinh}
cosh: {arith: Cosh}
tanh: {arith: Tanh}
asinh: {arith: Asinh}
acosh: {arith: Acosh}
atanh: {arith: Atanh}
erf: {arith: Erf}
erfc: {arith: Erfc}
erfinv: {arith: Erfinv}
xlogy.Tensor: {}
logaddexp: {dtypes: float}
logaddexp2: {dtypes: float}
logit: {dtypes: float, common_type: true}
logit_backward: {dtypes: float, common_type: true}
hypot: {dtypes: float}
sinc: {}
