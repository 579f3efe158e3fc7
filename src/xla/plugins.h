// The targets that have names, and where their plug-ins come from.
#pragma once

#include <string>
#include <vector>

namespace wick::xla {

/// The absolute path. An error says what to install.
std::string find_plugin(const std::string& target, const std::vector<std::string>& folders);

/// A sentence on what the target's plug-in needs in order to find a device.
std::string advice_on_device(const std::string& target);

}  // namespace wick::xla
