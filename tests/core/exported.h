// Runs a graph as an exported file under another command, which may be an emulator.
#pragma once

#include <optional>

#include "device/runner.h"
#include "ir/graph.h"
#include "loader/command/npy.h"

namespace wick {

/// Whether WICK_RUN is set, and a file can hold the graph.
bool runs_exported(const Graph& graph);

/// The trace's storages are its weights. It gives the elements of each of the graph's outputs, or
/// nothing if a check fails.
std::optional<std::vector<npy::Array>> run_exported(Graph graph, const DeviceTrace& trace,
                                                    Team& team);

}  // namespace wick
