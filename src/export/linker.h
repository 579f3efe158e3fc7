// Joins kernels' object files into one text that needs no linker where it runs.
#pragma once

#include "jit/processor.h"
#include "loader/header.h"

namespace wick::exporting {

/// Adds an object file with relative addresses to the code's text, kernels and imports.
void link_kernel(std::string_view object, const jit::Processor& processor, format::CodeT& code);

}  // namespace wick::exporting
