// The steps of an image that are not kernels.
#pragma once

#include "cpu/schedule/schedule.h"

namespace wick {

/// For the schedule's step at that position.
Interlude interlude_of(const Schedule& schedule, int position, const Words& replay);

}  // namespace wick
