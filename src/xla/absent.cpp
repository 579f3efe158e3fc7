// Stands in for the back end in a build that had no PJRT header.

#include "support/error.h"
#include "xla/backend.h"

namespace wick::xla {

std::unique_ptr<RemoteBackend> start_backend(const std::string& target,
                                             const std::vector<std::string>&, const std::string&,
                                             const std::string&) {
  fail("the target '", target, "' needs the accelerator back end, which this build lacks; install ",
       "xla-cpu-pjrt, which has PJRT's header, and build wick again");
}

}  // namespace wick::xla
