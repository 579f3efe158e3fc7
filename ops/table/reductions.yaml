sum.dim_IntList: {lowering: sum_over}
mean.dim: {lowering: mean_over, dtypes: float, unrounded: [self]}
amax: {}
amin: {}
max.dim: {lowering: max_with_index, common: first}
min.dim: {lowering: min_with_index, common: first}
argmax: {common: first, dtypes: number, exact: true}
argmin: {common: first, dtypes: number, exact: true}
all: {common: first, exact: true}
all.dim: {common: first, exact: true}
all.dims: {common: first, exact: true}
any: {common: first, exact: true}
any.dim: {common: first, exact: true}
any.dims: {common: first, exact: true}
cumsum: {dtypes: number}
cumprod: {dtypes: number}
max: {lowering: max_of_all}
min: {lowering: min_of_all}
aminmax: {}
prod: {lowering: product_of_all, as_is: [dtype]}
prod.dim_int: {lowering: product_over}
nansum: {as_is: [dtype]}
count_nonzero.dim_IntList: {exact: true}
trace: {dtypes: number}
var.correction: {dtypes: float, as_is: [correction], structural: [correction]}
std.correction: {lowering: deviation, dtypes: float, as_is: [correction], structural: [correction]}
var_mean.correction: {dtypes: float, as_is: [correction], structural: [correction]}
std_mean.correction: {dtypes: float, as_is: [correction], structural: [correction]}
norm.ScalarOpt_dim: {dtypes: float, as_is: [p], structural: [p]}
norm.ScalarOpt_dim_dtype: {dtypes: float, as_is: [p], structural: [p]}
linalg_vector_norm: {dtypes: float, as_is: [ord], structural: [ord]}
