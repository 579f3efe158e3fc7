// What `wick-opt --threads` prints.
#pragma once

#include <ostream>

#include "cpu/model/machine.h"
#include "ir/graph.h"

namespace wick {

/// The graph has been through the passes. Nothing is compiled, so any target will do.
void print_forecast(const Graph& graph, const kernels::Machine& machine, std::ostream& out);

}  // namespace wick
