// From traces at a few sizes to one that holds for a whole family.
//
// A trace has plain numbers, and PyTorch's graph has the formulas of its tensors' shapes. Each
// number of the trace is matched with a multiple of those formulas, or of their products, by its
// values in all the recordings.
#pragma once

#include "export/source.h"
#include "trace/trace.h"

namespace wick::exporting {

struct Recording {
  Words sizes;
  Trace trace;
  /// By slot: its number in the source, or -1 for a temporary.
  std::vector<int> storages;
  std::vector<Words> output_shapes;
};

/// The instructions that would need PyTorch's kernels.
std::vector<int> library_calls_in(const Recording& recording);

/// `candidates` are among the `formulas`. It throws if the calls change with the sizes, or if some
/// number follows no candidate.
Family generalize(const Source& source, Box box, std::vector<Recording> recordings,
                  std::vector<format::Number> formulas, const Words& candidates);

}  // namespace wick::exporting
