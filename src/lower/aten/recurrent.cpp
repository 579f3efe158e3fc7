#include "aten/activations.h"
#include "lower/aten/cells.h"
#include "lower/aten/shortcuts.h"

namespace wick::shortcuts {
namespace {

struct GraphMath {
  static Value sigmoid(Value x) { return aten::sigmoid(x); }
  static Value tanh(Value x) { return wick::tanh(x); }
  static Value relu(Value x) { return aten::relu(x); }
  static Value through_relu(Value grad, Value y) { return where(y <= 0, 0, grad); }
};

}  // namespace

Results recur(Call& call) {
  const auto cell = static_cast<cells::Cell>(call.get<int64_t>(3));
  const auto phase = static_cast<cells::Phase>(call.get<int64_t>(4));
  return {loop(
      call.get<Value>(0), call.get<Value>(1), call.get<Values>(2), call.get<bool>(5),
      [&](const LoopArguments<Value>& step) { return cells::body<GraphMath>(cell, phase, step); })};
}

}  // namespace wick::shortcuts
