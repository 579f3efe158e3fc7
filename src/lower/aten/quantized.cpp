#include "aten/quantized.h"

namespace wick {

Value aten::int_mm(Value a, Value b) {
  require((a.dtype() == DType::I8 || a.dtype() == DType::U8) && b.dtype() == DType::I8 &&
          a.rank() == 2 && b.rank() == 2 && a.size(1) == b.size(0));
  return matmul(cast(a, DType::I32), cast(b, DType::I32));
}

Value aten::weight_int8pack_mm(Value x, Value weight, Value scales, const View& x_layout,
                               const View& weight_layout) {
  require(x.dtype() == DType::F32 && weight.dtype() == DType::I8 && x.rank() == 2 &&
          weight.rank() == 2 && x.size(1) == weight.size(1) &&
          scales.shape() == Shape{weight.size(0)});
  require((x.size(1) == 1 || x_layout.strides[1] == 1) &&
          View{weight_layout.shape, weight_layout.strides, 0}.is_contiguous());
  return matmul(x, transpose(cast(weight, DType::F32))) * scales;
}

}  // namespace wick
