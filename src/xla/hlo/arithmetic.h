// The operations on single elements, with the meanings that ir/arith.h gives them.
#pragma once

#include <optional>

#include "ir/arith.h"
#include "xla/hlo/function.h"

namespace wick::xla {

/// The operands have one shape. It takes no conversion.
Tensor elementwise(Arith arith, const Tensors& operands);
Tensor convert(const Tensor& x, DType dtype);
Tensor bitcast(const Tensor& x, DType dtype);

/// The number, in the model's type and shape.
Tensor filled(const Tensor& model, int64_t number);

/// The body of a reduction or a scatter. With nothing to combine by, it gives its second operand.
std::string combiner(std::optional<Arith> combine, DType dtype);

}  // namespace wick::xla
