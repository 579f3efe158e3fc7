// Lowerings of the operators that the bridge records in place of several of the table's.
#pragma once

#include "lower/call.h"

namespace wick::shortcuts {

Results linear(Call& call);
/// In evaluation mode.
Results batch_norm(Call& call);
/// Its schema is in torch/operators/adam.cpp.
Results adam(Call& call);

}  // namespace wick::shortcuts
