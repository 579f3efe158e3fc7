// Chooses the code that suits this processor, and makes it executable.
#pragma once

#include <string_view>

#include "loader/file.h"
#include "runtime/kernel.h"

namespace wick::loader {

/// The one with that name, or with no name the best that WICK_ISA allows.
const format::Code& choose_code(const File& file, std::string_view name);

/// A function that kernels may call, or null. The code generator does so for what an instruction
/// set lacks.
const void* find_import(std::string_view name);

using Kernels = std::vector<std::shared_ptr<const MachineCode>>;

Kernels load_kernels(const format::Code& code);

}  // namespace wick::loader
