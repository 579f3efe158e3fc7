// The graph's primitives in StableHLO. Each takes its node, whose extents are constants, and the
// values of its operands.
#pragma once

#include "ir/graph.h"
#include "xla/hlo/strided.h"

namespace wick::xla {

// In maps.cpp.
Strided print_arith(const Node& node, const Strideds& operands);
Strided print_copy(const Node& node, const Strided& x);
Strided print_pad(const Node& node, const Strideds& operands);
Strided print_concat(const Node& node, const Strideds& operands);

// In reductions.cpp.
Strided reduced(const Strided& x, Arith combine, const Axes& axes);
Strided print_reduce(const Node& node, const Strided& x);
Strided print_scan(const Node& node, const Strided& x);
Strided print_sort(const Node& node, const Strided& x);

// In indexing.cpp.
Strided print_gather(const Node& node, const Strideds& operands);
Strided print_update(const Node& node, const Strideds& operands);

// In contractions.cpp.
enum class Precision : uint8_t {
  Full,
  /// A GPU may round the factors of float32 products to TF32.
  Reduced,
};

/// A convolution's input, before the zeros that surround it.
struct Padded {
  Strided inside;
  Words before;  // For each axis.
};

Strided print_matmul(const Node& node, const Strideds& operands, Precision precision);
/// Also takes a correlation. `other` is the second operand.
Strided print_convolution(const Node& node, const Padded& input, const Strided& other,
                          Precision precision);

// In loop.cpp. `tensors` are the operands that are no part of the body.
Strided print_loop(const Graph& graph, const Node& node, const Strideds& tensors,
                   Precision precision);

}  // namespace wick::xla
