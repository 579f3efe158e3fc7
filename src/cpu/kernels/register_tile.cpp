#include "cpu/kernels/register_tile.h"

#include <algorithm>

#include "cpu/model/tiles.h"
#include "loops/math/conversions.h"

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

TileShape tile_for(int64_t rows, int width, DType dtype, const Target& target) {
  const int lanes = target.vector_bytes / size_of(dtype);
  return {.rows = tile_rows(rows, width / lanes, target),
          .vectors = width / lanes,
          .lanes = lanes,
          .left_dtype = dtype};
}

// Unrolling spares the loop's overhead, at the price of compile time.
int depth_unroll(int64_t length) {
  for (const int steps : {4, 3, 2, 7, 5}) {
    if (length % steps == 0 && (steps <= 4 || steps == length)) return steps;
  }
  return 1;
}

int prefetches_per_turn(const TileShape& shape, DType panel_dtype, int64_t tiles) {
  const int64_t bytes = shape.elements_in<int64_t>(shape.unroll) * size_of(panel_dtype);
  return static_cast<int>(ceil_div(bytes, tiles * kLineBytes));
}

Lookahead RegisterTile::share_of(Reg next, Reg depth, Reg tile, Reg tiles) const {
  return {builder_.advance(next, shape_.elements_in(depth) / tiles * tile),
          (tiles + (shape_.elements_in(shape_.unroll) - 1)) / tiles};
}

RegisterTile::State RegisterTile::start(Reg panel, const Lookahead& lookahead) {
  lookahead_step_ = lookahead.step;
  const State sums(static_cast<size_t>(shape_.rows) * shape_.vectors,
                   builder_.splat(builder_.constant({dtype_, 0}), shape_.lanes));
  return joined(sums, {panel, lookahead.start ? lookahead.start : panel});
}

Reg RegisterTile::place_of(int sum, Reg sums, Reg row_stride) const {
  return builder_.advance(builder_.advance(sums, row_stride * (sum / shape_.vectors)),
                          int64_t{sum % shape_.vectors} * shape_.lanes);
}

Reg RegisterTile::left_at(Reg address, int vector, Reg columns) const {
  if (shape_.has_words()) return builder_.load_word(address);
  if (!shape_.is_depthwise) return builder_.load(address);
  const int64_t shift = int64_t{vector} * shape_.lanes;
  const Reg mask = shape_.is_ragged ? tail_mask(columns - shift, shape_.lanes) : Reg();
  return convert(builder_.load(builder_.advance(address, shift), shape_.lanes, mask), dtype_);
}

Reg RegisterTile::no_sums() const {
  return builder_.splat(builder_.constant({DType::I32, 0}), shape_.lanes);
}

Reg RegisterTile::add_product(Reg sum, Reg left, Reg right) const {
  if (!shape_.has_words()) return mul_add(left, right, sum);
  if (!shape_.has_pairs) return builder_.dot(sum, left, right, shape_.left_dtype);
  // All the products of a block of nibbles fit the halves.
  if (shape_.has_nibbles) return builder_.add_pairs(sum, left, right);
  return builder_.add_halves(sum, builder_.add_pairs(no_sums(), left, right));
}

Reg RegisterTile::scale_at(Reg panel, int vector) const {
  const int64_t place = (kBlockRows - 1) * shape_.width() + vector * shape_.lanes;
  return builder_.bitcast(builder_.load(builder_.advance(panel, place), shape_.lanes), DType::F32);
}

Reg RegisterTile::right_at(Reg panel, int step, int vector) const {
  const DType left = shape_.left_dtype;
  const int steps_per_row = shape_.has_nibbles ? kNibblesPerWord / terms_per_word(left) : 1;
  const int64_t place = step / steps_per_row * shape_.width() + vector * shape_.lanes;
  Reg row = builder_.load(builder_.advance(panel, place), shape_.lanes);
  if (!shape_.has_nibbles) return shape_.has_words() ? row : convert(row, dtype_);
  if (shape_.has_pairs) {
    // Extends each sign within its byte, by way of a bias of 8.
    row = row ^ 0x88888888;
    return (((step % 2 == 0 ? row >> 4 : row) & 0x0f0f0f0f) + 0x78787878) ^ 0x80808080;
  }
  if (step % steps_per_row != 0) row = row << (4 * (step % steps_per_row));
  if (is_dotted(left)) return row & (size_of(left) == 1 ? 0xf0f0f0f0 : 0xf000f000);
  return builder_.cast(row >> 28, dtype_) * scale_at(panel, vector);
}

RegisterTile::State RegisterTile::multiply(const State& state, const Regs& left, Reg length,
                                           Reg stride, Reg columns) const {
  // Integers are summed exactly within a block, and then scaled.
  const bool sums_blocks = shape_.has_nibbles && shape_.has_words();
  return builder_.loop(builder_.index(0), length, shape_.unroll, state, [&](Reg k, State next) {
    Reg& panel = next.end()[-2];
    Reg& ahead = next.back();
    for (int i = 0; i < shape_.prefetches; ++i)
      builder_.prefetch(builder_.advance(ahead, i * kLineBytes / size_of(panel.dtype())), 2);
    Regs sums = part(next, 0, -2);
    if (sums_blocks) std::ranges::fill(sums, no_sums());
    for (int step = 0; step < shape_.unroll; ++step) {
      Regs right;
      for (int v = 0; v < shape_.vectors; ++v) right.push_back(right_at(panel, step, v));
      for (int row = 0; row < shape_.rows; ++row) {
        const Reg address =
            builder_.advance(builder_.advance(left[row], k * stride), stride * step);
        for (int v = 0; v < shape_.vectors; ++v) {
          Reg& sum = sums[row * shape_.vectors + v];
          sum = add_product(sum, left_at(address, v, columns), right[v]);
        }
      }
    }
    for (int i = 0; i < count(sums); ++i) {
      if (sums_blocks && shape_.has_pairs) sums[i] = builder_.add_halves(no_sums(), sums[i]);
      next[i] = sums_blocks ? mul_add(builder_.cast(sums[i], dtype_),
                                      scale_at(panel, i % shape_.vectors), next[i])
                            : sums[i];
    }
    panel = builder_.advance(panel, shape_.elements_in<int64_t>(shape_.unroll));
    if (shape_.prefetches > 0) ahead = builder_.advance(ahead, lookahead_step_);
    return next;
  });
}

void RegisterTile::save(const State& state, Reg sums, Reg row_stride, Reg adds) const {
  const auto store_all = [&](bool joins) {
    for (int i = 0; i < count(state) - 2; ++i) {
      const Reg place = place_of(i, sums, row_stride);
      const Reg sum = builder_.cast(state[i], sums.dtype());
      builder_.store(place, joins ? sum + builder_.reload(place, shape_.lanes) : sum);
    }
  };
  if (!adds) return store_all(false);
  builder_.branch(
      adds, [&] { store_all(true); }, [&] { store_all(false); });
}

}  // namespace wick::kernels
