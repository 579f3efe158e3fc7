// From a graph to a StableHLO module.
#pragma once

#include "xla/hlo/primitives.h"

namespace wick::xla {

/// What a module's arguments and results stand for.
struct Wiring {
  /// The storages of its first arguments, and of its first results.
  std::vector<int> reads;
  std::vector<int> writes;
  /// If there are any, the last argument holds the bits of these scalars of the trace.
  std::vector<int> parameters;
  /// Whether the last result is one bool, which tells whether all checks have held.
  bool has_verdict = false;
};

struct Printed : Wiring {
  Module module;
};

/// The graph has been through `xla_passes`, and has no library calls. An output that is `existing`
/// takes over the buffer of its storage's input.
Printed print(const Graph& graph, Precision precision);

/// From the whole and a start, to that part of it.
Module print_window_read(Array whole, int64_t length);
/// From the whole, a start and a part, to the new whole, which takes over the buffer.
Module print_window_write(Array whole, int64_t length);

}  // namespace wick::xla
