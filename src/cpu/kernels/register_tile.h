// The innermost loop of every contraction.
#pragma once

#include "cpu/kernels/evaluator.h"
#include "ir/dots.h"

namespace wick::kernels {

struct TileShape {
  int rows = 0;
  int vectors = 0;
  int lanes = 0;
  /// The length of each run must be a multiple of it.
  int unroll = 1;
  /// The cache lines of a later panel that each turn of the loop asks for.
  int prefetches = 0;
  /// Whether the last panel has spare columns, and the tile or its packing must mask them.
  bool is_ragged = false;
  /// Whether each row has a vector of left elements, and not one for all columns.
  bool is_depthwise = false;
  DType left_dtype = DType::F32;
  bool has_nibbles = false;
  bool has_pairs = false;

  /// Whether a step of the sum is one word of the left operand.
  bool has_words() const { return !is_depthwise && is_dotted(left_dtype); }
  int width() const { return vectors * lanes; }
  /// The elements of a panel that so many steps take, in whole turns of the loop.
  template <typename Number>
  Number elements_in(Number steps) const {
    return (has_nibbles ? steps / unroll * kBlockRows : steps) * width();
  }
};

TileShape tile_for(int64_t rows, int width, DType dtype, const Target& target);
/// How far to unroll a run of this length.
int depth_unroll(int64_t length);
/// How many lines a turn must prefetch for `tiles` tiles to fetch one panel between them.
int prefetches_per_turn(const TileShape& shape, DType panel_dtype, int64_t tiles);

/// The part of a later panel that a tile prefetches, and how far each turn moves in it.
struct Lookahead {
  loops::Reg start;
  loops::Reg step;
};

class RegisterTile {
 public:
  /// What a tile's loops carry: the sums row by row, then the place in the panel, and then the
  /// place to prefetch.
  using State = loops::Regs;

  RegisterTile(loops::Builder& builder, const TileShape& shape, DType dtype)
      : builder_(builder), shape_(shape), dtype_(dtype) {}

  /// The even share of tile number `tile` in fetching `depth` rows of the panel `next`. A burst
  /// would wait for memory, and leave it idle afterwards.
  Lookahead share_of(loops::Reg next, loops::Reg depth, loops::Reg tile, loops::Reg tiles) const;

  State start(loops::Reg panel, const Lookahead& lookahead = {});
  /// Adds one run of the sum. `columns` is how many the panel really has.
  State multiply(const State& state, const loops::Regs& left, loops::Reg length, loops::Reg stride,
                 loops::Reg columns = {}) const;
  /// If `adds` holds, the sums join those that are there, which may be of a wider type. A long sum
  /// is made of such blocks, each begun at zero: a large total would round small terms away.
  void save(const State& state, loops::Reg sums, loops::Reg row_stride, loops::Reg adds = {}) const;

 private:
  loops::Reg left_at(loops::Reg address, int vector, loops::Reg columns) const;
  loops::Reg no_sums() const;
  loops::Reg add_product(loops::Reg sum, loops::Reg left, loops::Reg right) const;
  /// A step's factors, from a turn's rows of the panel. Floats come with their scale.
  loops::Reg right_at(loops::Reg panel, int step, int vector) const;
  loops::Reg scale_at(loops::Reg panel, int vector) const;
  loops::Reg place_of(int sum, loops::Reg sums, loops::Reg row_stride) const;

  loops::Builder& builder_;
  const TileShape& shape_;
  DType dtype_;
  loops::Reg lookahead_step_;
};

}  // namespace wick::kernels
