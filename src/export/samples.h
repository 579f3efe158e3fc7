// The sizes at which a model is recorded.
#pragma once

#include "export/source.h"

namespace wick::exporting {

/// Sizes of 0 and 1 change what views and broadcasts mean, and so which calls a model makes. Each
/// box has a size at one of those two values, or else from 2 on. The example's box comes first.
std::vector<Box> family_boxes(const Source& source);

/// Distinct sizes in the box that the model allows: the example, some near either end of each
/// range, seeded others, and any that tell more of the `candidates` apart. None if it allows none
/// that could be found.
std::vector<Words> sample_sizes(const Source& source, const Box& box,
                                const std::vector<format::Number>& formulas,
                                const Words& candidates);

}  // namespace wick::exporting
