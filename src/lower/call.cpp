#include "lower/call.h"

namespace wick {

ResultType Call::result_type() const {
  for (const Argument* destination : instruction_.destinations()) {
    if (destination->is_tensor())
      return {storages_.graph(), destination->view.shape, destination->dtype};
  }
  throw NotLowered();
}

void Call::read(const Argument& argument, Promotion promotion, Value& result) {
  Graph& graph = storages_.graph();
  const DType held = is_float(argument.dtype) ? DType::F64 : DType::I64;
  if (argument.is_tensor()) {
    result = storages_.read(argument);
  } else if (argument.parameter >= 0) {
    result = graph.add({.op = Op::Parameter, .dtype = held, .immediate = argument.parameter});
  } else {
    result = constant(graph, {held, argument.bits});
  }
  if (promotion == Promotion::None) {
    result = cast(result, argument.dtype);
    return;
  }
  const DType common = instruction_.common_type;
  // A constant is a default such as alpha=1, which every float holds, and which a cast would hide.
  const bool is_default = !argument.is_tensor() && argument.parameter < 0 && is_float(common);
  const bool has_integers = result.rank() > 0 && !is_float(argument.dtype);
  if ((promotion == Promotion::Rounded && !is_default) || has_integers)
    result = cast(result, common);
  result = cast(result, arithmetic_type(common));
}

}  // namespace wick
