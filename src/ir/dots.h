// Contractions of narrow numbers, which the processor multiplies a 32-bit word at a time.
//
// The left operand's type says which. The sum runs over its adjacent elements, and an element of
// the right operand holds the factors of one such word:
//
//   left   right                  sums
//   u8     i32: four i8           i32
//   i8     i32: four i8           i32
//   i16    i16: two i8            i32
//   bf16   i32: two bf16          f32
//
// With `kNibbles`, the right operand is i32 and the sums are f32. Each block of 32 terms then has
// four rows of eight signed nibbles, and a fifth with the bits of its scale. The left operand may
// also be f32.
//
// With `kPairs`, the left operand is u8, and two products are summed in 16 bits first. Its elements
// are then below 128, or else meet nibbles.
#pragma once

#include "ir/dtype.h"

namespace wick {

inline constexpr int kBlockTerms = 32;
inline constexpr int kBlockRows = 5;
inline constexpr int kNibblesPerWord = 8;

constexpr bool is_dotted(DType left) { return size_of(left) < 4; }
constexpr int terms_per_word(DType left) { return is_dotted(left) ? 4 / size_of(left) : 1; }
constexpr DType sum_type(DType left) { return is_float(left) ? arithmetic_type(left) : DType::I32; }
constexpr DType word_type(DType left) { return left == DType::I16 ? DType::I16 : DType::I32; }

/// Where nibble `term` of a row lies. A shift by whole nibbles then puts the factors of one word of
/// the left operand at the top of its fields.
constexpr int bit_of_nibble(int term, DType left) {
  const int terms = terms_per_word(left);
  return 32 / terms * (term % terms + 1) - 4 * (term / terms + 1);
}

}  // namespace wick
