// The dump's HTML page. The browser lays the graph out, with the script in page/.
#pragma once

#include "inspect/dump/outline.h"

namespace wick::dump {

/// One file that loads nothing. It links to the `stages`, which are files beside it.
std::string draw_page(std::string_view title, const Outline& outline,
                      const std::vector<std::string>& stages);

}  // namespace wick::dump
