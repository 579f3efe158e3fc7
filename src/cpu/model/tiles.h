// The register tiles of a contraction, chosen from the target's registers.
#pragma once

#include "cpu/model/target.h"
#include "ir/dtype.h"
#include "ir/tiling.h"

namespace wick::kernels {

/// With only the registers that are left for a tile whose left operand has that type.
Target seen_by_tile(Target target, DType left, bool has_nibbles, bool has_pairs);

/// How many columns of the right operand to pack into one panel. Any width is correct.
int panel_width(int64_t columns, DType dtype, const Target& target);

/// With fewer, the widest tiles leave every core enough to do.
inline constexpr int kManyCores = 4;

/// A product that cores are to share, by its rows and by its panels.
struct SharedProduct {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  /// To fetch or prepare an element of the left operand, which each group of panels does anew.
  double element_cycles = 0;
};

/// As above, but narrower where too few panels would leave some of the `cores` idle.
int panel_width(const SharedProduct& product, DType dtype, const Target& target, int cores);

/// For the product of a loop, whose few rows may leave a tile of the usual width too few sums.
int loop_panel_width(int64_t rows, int64_t columns, DType dtype, const Target& target);

/// How many times as long the products take with panels of that width as with the widest.
double cost_of_width(const SharedProduct& product, int width, DType dtype, const Target& target);

/// How many of `rows` one tile takes, beside a panel that is `vectors` registers wide.
int tile_rows(int64_t rows, int vectors, const Target& target);
/// The same from among all heights, for rows that every layer of a model has.
int even_tile_rows(int64_t rows, int vectors, const Target& target);

/// A convolution as Winograd's kernel sees it. The height and the width are its result's.
struct SmallConvolution {
  int64_t images, height, width, inputs, outputs;
  std::array<int, 2> taps = {3, 3};
  /// If so, a copy has turned its phases into inputs, and zeros may fill up its window.
  bool is_strided = false;
  /// The products of one result, without those zeros.
  int64_t direct_depth = inputs * taps[0] * taps[1];

  WinogradTiling tiling(int side) const { return {side, taps}; }
  int64_t patches(int side) const;
};

struct WinogradChoice {
  /// The side of the tile that is fastest, or 0 if the direct way is.
  int side = 0;
  bool transforms_in_kernel = false;
};

WinogradChoice choose_winograd(const SmallConvolution& layer, bool has_kept_weights,
                               bool may_transform_in_kernel, const Target& target);
/// The side of the tile for the weight's gradient, or 0.
int winograd_gradient_tile(const SmallConvolution& layer, const Target& target);

inline constexpr int64_t kLineBytes = 64;
// What one core draws from beyond its own caches, for the cost models.
inline constexpr double kBytesPerCycle = 6;
/// What a byte costs beyond one from the second cache, for a core that goes round so many.
double cycles_per_byte(double working_bytes, const Target& target);
// For one vector at one of Winograd's points, with its way through the caches.
inline constexpr double kTransformCycles = 6;
// More patches at a time would push their products, or their inputs, out of the second cache.
inline constexpr int64_t kMostWinogradPatches = 96;
inline constexpr int64_t kLongestWinogradStage = 64;
// A wider block of a weight gradient's channels uses each of the gradient's panels for longer.
inline constexpr int kFewestBlockChannels = 24;

/// Of a product with Winograd's transformed inputs.
SharedProduct winograd_product(int64_t patches, int64_t outputs, const Target& target);
int winograd_panel_width(int64_t patches, int64_t outputs, bool transforms_in_kernel,
                         const Target& target, int cores);

}  // namespace wick::kernels
