// What a profile or a dump says of a kernel.
#pragma once

#include "cpu/schedule/schedule.h"

namespace wick {

/// The operators whose work a kernel does.
std::vector<std::string_view> origins_of(const Step& step);
KernelLabel label_of(const Step& step);
/// A kernel's domain, and then the depth of its sums.
Words extents_to_show(const Step& step, const Words& replay);

struct Traffic {
  int64_t bytes = 0;
  /// Those of them that are in storages, or kept with one.
  int64_t lasting_bytes = 0;
};

/// What a kernel reads and writes, if it touches each byte only once.
Traffic traffic_of(const Step& step, const Schedule& schedule, const Words& replay);

}  // namespace wick
