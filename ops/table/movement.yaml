copy_: {lowering: assign, operands: moved, common: first, pointwise: true, overwrites: true, exact: true}
fill_.Tensor: {operands: moved, common: first, pointwise: true, overwrites: true, exact: true}
zero_: {operands: moved, overwrites: true, exact: true}
cat: {operands: moved, result_type: true, exact: true}
arange.start_out: {dtypes: number, as_is: [start, end, step], result_type: true}
linspace.out: {varying: [steps], result_type: true}
flip: {operands: moved, results: [preserved self], exact: true}
tril: {operands: moved, exact: true}
triu: {operands: moved, exact: true}
narrow_copy: {operands: moved, exact: true}
pixel_shuffle: {operands: moved, results: [suggested self], exact: true}
pixel_unshuffle: {operands: moved, results: [suggested self], exact: true}
channel_shuffle: {operands: moved, results: [suggested self], exact: true}
unfold_backward: {}
