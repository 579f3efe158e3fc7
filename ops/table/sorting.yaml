sort.stable: {common: first, operands: moved, exact: true}
topk: {common: first, dtypes: number, operands: moved}
