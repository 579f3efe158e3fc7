#include "inspect/profile.h"

namespace wick {

void Profile::add(const KernelCall& call, Clock::duration time) {
  Totals& totals = kernels_[{call.label->name, call.extents}];
  totals.operators = call.label->operators;
  ++totals.calls;
  totals.seconds += std::chrono::duration<double>(time).count();
  totals.operations += call.operations;
  totals.bytes += static_cast<double>(call.bytes);
}

}  // namespace wick
