// One run of a plan.
#pragma once

#include "xla/plan.h"

namespace wick::xla {

/// It waits only for checks and for the operands of library calls. The rest is still being
/// computed when it returns. It adds the copies that it makes to the residences of the ports.
Outcome execute(const Plan& plan, const Buffers& ports, Library* library);

}  // namespace wick::xla
