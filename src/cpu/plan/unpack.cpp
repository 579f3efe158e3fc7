#include "cpu/plan/unpack.h"

#include <algorithm>

#include "ir/dots.h"

namespace wick {
namespace {

// So many rows of a panel stay in the first cache while each of its columns is written.
constexpr int64_t kBand = 64;

struct Panels {
  int64_t depth, columns, depth_stride, column_stride, width;
  DType left;
  bool has_nibbles;

  /// `Element` has the size of the matrix's.
  template <typename Element>
  void unpack(const void* packed, void* plain) const {
    for (int64_t first = 0; first < columns; first += width) {
      for (int64_t band = 0; band < depth; band += kBand) {
        for (int64_t column = first; column < std::min(first + width, columns); ++column) {
          Element* line = static_cast<Element*>(plain) + column * column_stride;
          for (int64_t k = band; k < std::min(band + kBand, depth); ++k) {
            line[k * depth_stride] = has_nibbles
                                         ? nibble_at(packed, first, column - first, k)
                                         : element_at<Element>(packed, first, column - first, k);
          }
        }
      }
    }
  }

  /// `first` is the panel's first column.
  template <typename Element>
  Element element_at(const void* packed, int64_t first, int64_t lane, int64_t k) const {
    const int64_t terms = terms_per_word(left);
    const int64_t term = k & (terms - 1);
    return static_cast<const Element*>(
        packed)[first * ((depth + terms - 1) & -terms) + (k - term) * width + lane * terms + term];
  }

  int8_t nibble_at(const void* packed, int64_t first, int64_t lane, int64_t k) const {
    const int64_t row = k / kBlockTerms * kBlockRows + k % kBlockTerms / kNibblesPerWord;
    const int32_t word = static_cast<const int32_t*>(
        packed)[first * (depth / kBlockTerms * kBlockRows) + row * width + lane];
    const int bit = bit_of_nibble(static_cast<int>(k % kNibblesPerWord), left);
    return static_cast<int8_t>(word << (28 - bit) >> 28);
  }
};

}  // namespace

Original original_of(const PackedMatrix& matrix, const Words& replay) {
  const auto& [shape, strides, offset] = matrix.view;
  const Contraction& reader = matrix.contraction;
  const Panels panels{shape[0].in(replay),   shape[1].in(replay), strides[0].in(replay),
                      strides[1].in(replay), reader.panel_width,  reader.left_dtype,
                      reader.has_nibbles};
  const int size = size_of(matrix.dtype);
  const auto unpack = size == 1   ? &Panels::unpack<int8_t>
                      : size == 2 ? &Panels::unpack<int16_t>
                      : size == 4 ? &Panels::unpack<int32_t>
                                  : &Panels::unpack<int64_t>;
  return {matrix.storage, panels.depth * panels.columns * size,
          // Only the program's check shows that nibbles have lost nothing.
          reader.has_nibbles ? Original::kAfterRun : matrix.last_reader,
          std::bind_front(unpack, panels)};
}

}  // namespace wick
