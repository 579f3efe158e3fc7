// What a profile or a dump says of a kernel.
#pragma once

#include "cpu/schedule/schedule.h"

namespace wick {

/// The operators whose work a kernel does.
std::vector<std::string_view> origins_of(const Step& step);
KernelLabel label_of(const Step& step);
/// A kernel's domain, and then the depth of its sums.
Words extents_to_show(const Step& step, const Words& replay);
/// The bytes that a kernel reads and writes, if it touches each only once.
int64_t traffic_of(const Step& step, const Schedule& schedule, const Words& replay);

}  // namespace wick
