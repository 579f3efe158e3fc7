// What every compile hands to a plug-in, and compiling for a device that is not there.
#pragma once

#include <memory>

#include "xla/pjrt/module.h"
#include "xla/pjrt/plugin.h"

namespace wick::xla {

/// It refers to the module's text.
PJRT_Program program_of(const Module& module);
/// A serialized `CompileOptionsProto`.
const std::string& compile_options();

/// With the CUDA plug-in, which needs `ptxas` for this but no GPU. Gives the executable's size.
int64_t compile_for_h100(const Plugin& plugin, const Module& module);

/// An executable that is on no device.
using Unloaded = std::shared_ptr<PJRT_Executable>;
Unloaded own_unloaded(const Plugin& plugin, PJRT_Executable* executable);
std::string serialize(const Plugin& plugin, const Unloaded& executable);

}  // namespace wick::xla
