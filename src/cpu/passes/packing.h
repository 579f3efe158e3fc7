// The parts of `pack_contractions`: what its three files share.
#pragma once

#include "cpu/model/target.h"
#include "ir/build.h"

namespace wick::packing {

// A weight's gradient is summed in up to this many parts, which threads can share.
inline constexpr int64_t kMostGradientParts = 16;

struct Packer {
  const Target& target;
  /// Whether the right operand comes only from storages that the program does not write.
  bool is_invariant;

  Value stored(Value packed) const { return is_invariant ? keep(packed) : copy(packed); }
  /// `b` is [outer..., k..., n]. The kernel reads each of its panels front to back. Their width
  /// suits that many rows of `a`, or else those that it has.
  Value with_packed(Op op, Value a, Value b, int outer, std::optional<int64_t> rows = {}) const;
  /// [batch..., m, k] times [batch..., k, n]
  Value matmul(Value a, Value b) const;
  /// The same as one contraction.
  Value whole_matmul(Value a, Value b) const;
};

/// `b` may have extent 1 along the outer axes.
Value product(Op op, Value a, Value b, int outer, Extent columns);
/// From [outer..., k..., n] to [outer..., panels, k..., width].
Value cut_into_panels(Value b, int outer, Extent width);
/// The narrow values that `b` is widened from, if any. The kernel widens them in registers.
Value before_widening(Value b);
/// `x` stored with its second axis moved to the negative `axis`.
Value with_channels_at(Value x, int axis);
inline Value channels_last(Value x) { return with_channels_at(x, -1); }

// These take the operands of the node, and give its value.
Value convolution(const Packer& packer, const Node& node, Value x, Value weight);
Value correlation(const Packer& packer, const Node& node, Value x, Value gradient);

// The same where Winograd's method pays. The correlation's operands are channels-last.
std::optional<Value> winograd_convolution(const Packer& packer, const Node& node, Value x,
                                          Value weight, bool is_planar);
std::optional<Value> winograd_correlation(const Packer& packer, const Node& node, Value x,
                                          Value gradient);

}  // namespace wick::packing
