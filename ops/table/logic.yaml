eq.Tensor: {arith: Eq, common: promoted, exact: true}
ne.Tensor: {arith: Ne, common: promoted, exact: true}
lt.Tensor: {arith: Lt, common: promoted, exact: true}
le.Tensor: {arith: Le, common: promoted, exact: true}
gt.Tensor: {common: promoted, exact: true}
ge.Tensor: {common: promoted, exact: true}
isnan: {exact: true}
isposinf: {common: first, exact: true}
isneginf: {common: first, exact: true}
where.self: {arith: Select, common: promoted, as_is: [condition], exact: true}
masked_fill_.Tensor: {common: first, as_is: [mask], pointwise: true, exact: true}
logical_not: {exact: true}
logical_and: {common: promoted, exact: true}
logical_or: {common: promoted, exact: true}
logical_xor: {common: promoted, exact: true}
bitwise_not: {dtypes: integral, exact: true}
bitwise_and.Tensor: {arith: And, dtypes: integral, exact: true}
bitwise_or.Tensor: {arith: Or, dtypes: integral, exact: true}
bitwise_xor.Tensor: {arith: Xor, dtypes: integral, exact: true}
bitwise_left_shift.Tensor: {lowering: lshift, dtypes: integer, exact: true}
bitwise_right_shift.Tensor: {lowering: rshift, dtypes: integer, exact: true}
__lshift__.Tensor: {common: promoted, dtypes: integer, pointwise: true, exact: true}
__rshift__.Tensor: {common: promoted, dtypes: integer, pointwise: true, exact: true}
_assert_async.msg: {lowering: assert_true, exact: true}
isin.Tensor_Tensor: {common: promoted, dtypes: number, exact: true}
