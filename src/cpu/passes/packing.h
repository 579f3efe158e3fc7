// The parts of `pack_contractions`: what its files share.
#pragma once

#include "cpu/model/target.h"
#include "ir/build.h"

namespace wick::packing {

// A weight's gradient is summed in up to this many parts, which threads can share.
inline constexpr int64_t kMostGradientParts = 16;
// A language model's weights meet a prompt and then single tokens, and must be packed only once.
inline constexpr int64_t kRowsOfKeptMatrix = 128;

struct Packer {
  const Target& target;
  /// Whether the right operand comes only from storages that the program does not write.
  bool is_invariant;
  /// Scalars that the program will check to be true. Null if it may assume nothing.
  Values* assumptions = nullptr;
  /// Of the contraction: `kNibbles` and `kPairs`.
  int64_t form = 0;
  /// What the right operand holds, as [..., k, n].
  std::optional<Value> original;

  Value stored(Value packed) const;
  /// `b` is [outer..., k..., n]. The kernel reads each of its panels front to back. Their width
  /// suits that many rows of `a`, or else those that it has.
  Value with_packed(Op op, Value a, Value b, int outer, std::optional<int64_t> rows = {}) const;
  /// [batch..., m, k] times [batch..., k, n]
  Value matmul(Value a, Value b) const;
  /// The same as one contraction.
  Value whole_matmul(Value a, Value b) const;
  /// The same for a right operand that `as_words` or `as_nibbles` has made.
  Value word_matmul(Value a, Value rows) const;
  // These stay the nodes that they are, with their right operands packed.
  Value ragged_matmul(const Node& node, Value a, Value b, Value ends) const;
  Value loop(const Node& node, Values operands) const;
};

/// `b` may have extent 1 along the outer axes.
Value product(Op op, Value a, Value b, int outer, Extent columns, int64_t form = 0);
/// From [outer..., k..., n] to [outer..., panels, k..., width].
Value cut_into_panels(Value b, int outer, Extent width);
/// The narrow values that `b` is widened from, if any. The kernel widens them in registers.
Value before_widening(Value b);
/// `x` stored with its second axis moved to the negative `axis`.
Value with_channels_at(Value x, int axis);
inline Value channels_last(Value x) { return with_channels_at(x, -1); }

// In pack_words.cpp. ir/dots.h describes the forms, which depend on the left operand's type.
/// With zeros after it along the negative `axis`.
Value padded_to_multiple(Value x, int axis, int multiple);
/// From [..., k, n], of i8 or bf16.
Value as_words(Value b, DType left);
/// From [..., k, n] of i8, and a scale for each block.
Value as_nibbles(Value b, Value scales, DType left, bool has_pairs);
std::optional<Value> bfloat16_matmul(Packer packer, Value a, Value b);

/// What the map has within its padding of zeros, if it has such.
std::optional<Value> inside_of_zeros(Value map);
/// Whether a convolution's channels can fill words.
bool suits_words(Value map, Value weight);
bool is_depthwise(const Shape& weight, Extent channels);
/// `narrow` stands for `map`, or for what is inside its zeros, which then become `fill`.
Value word_convolution(const Packer& packer, const Node& node, Value narrow, Value map, Value fill,
                       Value weight);
/// The same for a depthwise convolution of bytes with f32.
Value narrow_depthwise(const Packer& packer, const Node& node, Value narrow, Value map, Value fill,
                       Value weight);

// In pack_quantized.cpp. They give nothing unless they find integers behind the operands.
std::optional<Value> quantized_matmul(const Packer& packer, Value a, Value b);
std::optional<Value> quantized_convolution(const Packer& packer, const Node& node, Value map,
                                           Value weight);

// These take the operands of the node, and give its value.
Value convolution(const Packer& packer, const Node& node, Value x, Value weight);
Value correlation(const Packer& packer, const Node& node, Value x, Value gradient);

// The same where Winograd's method pays. The correlation's operands are channels-last.
std::optional<Value> winograd_convolution(const Packer& packer, const Node& node, Value x,
                                          Value weight, bool is_planar);
std::optional<Value> winograd_correlation(const Packer& packer, const Node& node, Value x,
                                          Value gradient);

}  // namespace wick::packing
