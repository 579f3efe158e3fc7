// Connects the diagnostics to the runtime.
#pragma once

namespace wick::bridge {

void install_diagnostics();

}  // namespace wick::bridge
