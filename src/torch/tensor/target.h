// Where the device computes. The choice stands once a tensor exists.
#pragma once

#include <string>
#include <vector>

namespace wick::bridge {

/// Starts the plug-in at once, so that a missing one is reported at the call.
void set_target(const std::string& name);
/// Where Python's packages are. The folder that this library is installed in is always searched.
void look_for_plugins_in(std::vector<std::string> folders);
/// Throws unless WICK_TARGET names something that is installed. It starts nothing.
void check_target();
/// Call it before making a storage.
void fix_target();
/// The name, and what the plug-in says of its device. It fixes the target.
std::string describe_target();

}  // namespace wick::bridge
