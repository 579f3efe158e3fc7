gather: {lowering: gather_along, operands: moved, as_is: [index], exact: true}
index_select: {operands: moved, as_is: [index], exact: true}
embedding: {operands: moved, as_is: [indices], exact: true}
embedding_dense_backward: {dtypes: float, as_is: [indices]}
index.Tensor: {operands: moved, exact: true}
_index_put_impl_: {operands: moved, exact: true, exact_unless: accumulate}
take: {operands: moved, as_is: [index], exact: true}
put_: {operands: moved, as_is: [index], exact: true, exact_unless: accumulate}
scatter.src: {operands: moved, as_is: [index], exact: true}
scatter.value: {lowering: scatter_number, operands: moved, as_is: [index], exact: true}
scatter.reduce: {as_is: [index]}
scatter.value_reduce: {lowering: scatter_number, as_is: [index]}
scatter_add: {as_is: [index]}
scatter_reduce.two: {as_is: [index]}
index_add: {as_is: [index]}
index_reduce: {as_is: [index], dtypes: number}
index_copy: {operands: moved, as_is: [index], exact: true}
index_fill_.int_Tensor: {operands: moved, common: first, as_is: [index], exact: true}
index_fill_.int_Scalar: {operands: moved, as_is: [index], exact: true}
masked_scatter_: {operands: moved, as_is: [mask], exact: true}
masked_scatter_backward: {operands: moved, as_is: [mask], exact: true}
nonzero_static: {operands: moved, exact: true}
histc: {dtypes: float, as_is: [min, max], common_type: true}
