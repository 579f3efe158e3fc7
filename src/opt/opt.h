// The command wick-opt, which runs passes on a graph's text.
#pragma once

#include <istream>
#include <ostream>
#include <string_view>
#include <vector>

namespace wick {

/// Returns the exit status: 0, or 1 for a bad graph or file, or 2 for bad arguments.
int run_opt(const std::vector<std::string_view>& arguments, std::istream& in, std::ostream& out,
            std::ostream& errors);

}  // namespace wick
