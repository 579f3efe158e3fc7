// What the interfaces for Python and for C++ share.
#pragma once

namespace wick::bridge {

/// The kernels and the device, but not its name.
void register_everything();

}  // namespace wick::bridge
