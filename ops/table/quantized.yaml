_int_mm: {dtypes: integer, operands: moved, as_is: [mat2]}
_weight_int8pack_mm: {dtypes: float, as_is: [mat2], views: [self, mat2]}
