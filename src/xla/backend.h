// The accelerator back end: StableHLO, compiled and run by a PJRT plug-in.
#pragma once

#include <string>

#include "backend/backend.h"

namespace wick::xla {

/// `target` is a name from `plugins.h`, or the path of a plug-in. Packages are looked for in the
/// folders. `processor` names the host's, and `cache` is a folder for executables, or empty.
std::unique_ptr<RemoteBackend> start_backend(const std::string& target,
                                             const std::vector<std::string>& folders,
                                             const std::string& processor,
                                             const std::string& cache);

}  // namespace wick::xla
