// The limits of the text that `parse_graph` reads. Anything past them is refused at once.
#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace wick {

inline constexpr size_t kMostTextBytes = size_t{64} << 20;
inline constexpr int kMostValues = 1'000'000;
inline constexpr int kMostAxes = 64;
/// Of a shape, with empty axes counted as 1. It also bounds every number in a list.
inline constexpr int64_t kMostElements = int64_t{1} << 40;
/// Of any two of a convolution's sizes, strides and dilations, which packing multiplies.
inline constexpr int64_t kLargestProduct = int64_t{1} << 60;
/// Of views and pads directly inside each other, which passes follow by recursion.
inline constexpr int kDeepestNesting = 256;

/// What `verify` does for one node, so that the parser can tell the line of a broken rule.
void verify_node(const Graph& graph, int id);

}  // namespace wick
