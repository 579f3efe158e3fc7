// With WICK_DUMP=folder, each stage of each compilation is written there. docs/compiler-output.md
// lists the files.
#pragma once

#include "device/observer.h"

namespace wick {

/// Makes a folder for one program, and writes the trace. Null unless WICK_DUMP is set.
std::unique_ptr<ProgramLog> start_dump(const Trace& trace);

}  // namespace wick
