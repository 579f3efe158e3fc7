#include "cpu/kernels/register_tile.h"

#include <algorithm>

#include "cpu/model/tiles.h"
#include "loops/math/conversions.h"

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

TileShape tile_for(int64_t rows, int width, DType dtype, const Target& target) {
  const int lanes = target.vector_bytes / size_of(dtype);
  return {.rows = tile_rows(rows, width / lanes, target), .vectors = width / lanes, .lanes = lanes};
}

// Unrolling spares the loop's overhead, at the price of compile time.
int depth_unroll(int64_t length) {
  for (const int steps : {4, 3, 2, 7, 5}) {
    if (length % steps == 0 && (steps <= 4 || steps == length)) return steps;
  }
  return 1;
}

int prefetches_per_turn(const TileShape& shape, DType panel_dtype, int64_t tiles) {
  const int64_t bytes = int64_t{shape.unroll} * shape.width() * size_of(panel_dtype);
  return static_cast<int>(ceil_div(bytes, tiles * kLineBytes));
}

Lookahead RegisterTile::share_of(Reg next, Reg depth, Reg tile, Reg tiles) const {
  return {builder_.advance(next, depth * shape_.width() / tiles * tile),
          (tiles + (shape_.unroll * shape_.width() - 1)) / tiles};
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

RegisterTile::State RegisterTile::multiply(const State& state, const Regs& left, Reg length,
                                           Reg stride, Reg columns) const {
  const auto element_at = [&](Reg address, int vector) {
    if (!shape_.is_depthwise) return builder_.load(address);
    const int64_t shift = int64_t{vector} * shape_.lanes;
    return builder_.load(builder_.advance(address, shift), shape_.lanes,
                         shape_.is_ragged ? tail_mask(columns - shift, shape_.lanes) : Reg());
  };
  return builder_.loop(builder_.index(0), length, shape_.unroll, state, [&](Reg k, State next) {
    Reg& panel = next.end()[-2];
    Reg& ahead = next.back();
    for (int i = 0; i < shape_.prefetches; ++i)
      builder_.prefetch(builder_.advance(ahead, i * kLineBytes / size_of(panel.dtype())), 2);
    for (int64_t step = 0; step < shape_.unroll; ++step) {
      Regs right;
      for (int64_t v = 0; v < shape_.vectors; ++v) {
        const Reg address = builder_.advance(panel, step * shape_.width() + v * shape_.lanes);
        right.push_back(convert(builder_.load(address, shape_.lanes), dtype_));
      }
      for (int row = 0; row < shape_.rows; ++row) {
        const Reg address =
            builder_.advance(builder_.advance(left[row], k * stride), stride * step);
        for (int v = 0; v < shape_.vectors; ++v) {
          Reg& sum = next[row * shape_.vectors + v];
          sum = mul_add(element_at(address, v), right[v], sum);
        }
      }
    }
    panel = builder_.advance(panel, int64_t{shape_.unroll} * shape_.width());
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
