mm: {common: same, dtypes: number}
bmm: {lowering: mm, common: same, dtypes: number}
addmm: {common: same, dtypes: number, unrounded: [beta, alpha]}
baddbmm: {lowering: addmm, common: same, dtypes: number, unrounded: [beta, alpha]}
addmv: {common: same, dtypes: number}
dot: {dtypes: number}
vdot: {lowering: dot, dtypes: number}
addbmm: {dtypes: number, unrounded: [beta, alpha]}
addr: {common: promoted, results: [pointwise self], as_is: [beta, alpha], common_type: true}
linalg_cross: {common: same, dtypes: number}
