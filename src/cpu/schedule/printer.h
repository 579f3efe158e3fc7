// The names that a schedule's text uses.
#pragma once

#include "cpu/schedule/schedule.h"

namespace wick {

/// Of the buffer `id`, as in `storage3` or `temporary7`.
std::string name_of(const Schedule& schedule, int id);

}  // namespace wick
