relu: {dtypes: number, exact: true}
threshold: {dtypes: number, exact: true, unrounded: [threshold]}
threshold_backward: {dtypes: number, exact: true, unrounded: [threshold]}
leaky_relu: {dtypes: float, exact: true, unrounded: [negative_slope]}
leaky_relu_backward: {dtypes: float, pointwise: true, exact: true, unrounded: [negative_slope]}
hardtanh: {dtypes: number, results: [preserved self]}
hardtanh_backward: {dtypes: float, pointwise: true, exact: true, unrounded: [min_val, max_val]}
hardsigmoid: {dtypes: float}
hardsigmoid_backward: {dtypes: float, pointwise: true}
hardswish: {dtypes: float, pointwise: true}
hardswish_backward: {dtypes: float, pointwise: true}
hardshrink: {dtypes: float}
hardshrink_backward: {dtypes: float, pointwise: true}
softshrink: {dtypes: float, before: {"2.14": {unrounded: [lambd]}}}
softshrink_backward: {lowering: hardshrink_backward, dtypes: float, pointwise: true}
sigmoid: {}
sigmoid_backward: {dtypes: float}
tanh_backward: {dtypes: float}
silu: {dtypes: float}
silu_backward: {dtypes: float}
gelu: {dtypes: float}
gelu_backward: {dtypes: float}
elu: {dtypes: float, unrounded: [alpha, scale, input_scale]}
elu_backward: {dtypes: float, pointwise: true, unrounded: [alpha, scale, input_scale]}
softplus: {dtypes: float, unrounded: [beta, threshold]}
softplus_backward: {dtypes: float, pointwise: true, unrounded: [beta, threshold]}
mish: {dtypes: float}
mish_backward: {dtypes: float, pointwise: true}
log_sigmoid_forward: {dtypes: float}
log_sigmoid_backward: {dtypes: float, pointwise: true, results: [preserved grad_output]}
_prelu_kernel: {dtypes: float, pointwise: true, results: [preserved self]}
_prelu_kernel_backward:
  {dtypes: float, results: [pointwise self weight grad_output, pointwise self weight grad_output]}
glu: {dtypes: float}
glu_backward: {dtypes: float}
native_dropout_backward: {dtypes: float, as_is: [mask], pointwise: true}
