// Tells Linux `perf` the names of kernels, through the map that it reads for code without a file.
#pragma once

#include <string_view>

#include "jit/jit.h"

namespace wick::jit {

/// Whether `perf` started this process, or WICK_PERF is 1.
bool is_under_perf();

/// `object` is what the code was loaded from. The code then stays loaded for good, as the map
/// cannot say that an address has changed hands. Threads may call this at once.
void name_for_perf(const MachineCode& code, std::string_view object, std::string_view name);

}  // namespace wick::jit
