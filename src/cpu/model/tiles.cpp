#include "cpu/model/tiles.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>

#include "support/words.h"

namespace wick::kernels {
namespace {

// Each row of a tile has its own pointer, and x86-64 can spare about this many registers.
constexpr int kMostRows = 8;
// In vectors. It is the most that leaves a row in 16 registers.
constexpr int kWidestLoneRow = 6;
// Two FMA units with a latency of four cycles need eight independent sums, and more to have slack.
constexpr double kSumsForFullSpeed = 12;

// For a byte, with its way back if it is written.
constexpr double kThirdCacheCycles = 1.0 / 18;
// Misses begin before a cache is full.
constexpr double kUsableCache = 0.9;

// The widest panels are the best tried, so narrower ones must clearly win.
constexpr double kNarrowingMargin = 0.9;

// Winograd takes more memory and more code, so it must clearly win.
constexpr double kWinogradMargin = 0.85;
// For one vector of weights at one point, within the kernel.
constexpr double kWeightTransformCycles = 3;
constexpr int kWidestTransformedPanel = 32;
// For one vector of the input, to memory and back.
constexpr double kCopyCycles = 16;
// Transformed weights of this size are stored only if that is this much faster, to spare memory.
constexpr double kBulkyWeightBytes = 4 << 20;
constexpr double kBulkPenalty = 1.3;
// Sums that are added to the earlier ones after each chunk of channels take this much longer.
constexpr double kResumingFactor = 1.06;

/// A wider tile would be so low that it waited for its panel.
int most_vectors(const Target& target) { return target.vector_registers >= 31 ? 5 : 4; }

/// One register for each sum and each vector of the panel, and one for the broadcast element.
int most_rows(int vectors, const Target& target) {
  return std::min((target.vector_registers - vectors - 1) / vectors, kMostRows);
}

/// The share of the peak that a tile can reach. Loads compete with FMAs for issue slots.
double speed(int rows, int vectors) {
  const double sums = rows * vectors;
  return std::min(sums / kSumsForFullSpeed, 1.0) / (1 + 0.25 * (rows + vectors) / sums);
}

double utilisation(int64_t extent, int64_t step) {
  return static_cast<double>(extent) / static_cast<double>(round_up(extent, step));
}

/// With the spare rows of the last tile.
double speed(int height, int vectors, int64_t rows) {
  return speed(height, vectors) * utilisation(rows, height);
}

/// What a layer takes with `points` products for each of `rows` patches.
class Work {
 public:
  Work(const SmallConvolution& layer, const Target& target)
      : inputs_(layer.inputs),
        input_vectors_(ceil_div<int64_t>(layer.inputs, target.vector_bytes / size_of(DType::F32))),
        output_vectors_(
            ceil_div<int64_t>(layer.outputs, target.vector_bytes / size_of(DType::F32))) {}

  /// In vectors.
  double weights(int64_t points) const {
    return static_cast<double>(points * inputs_ * output_vectors_);
  }
  // In cycles.
  double products(int64_t rows, int64_t points) const {
    return static_cast<double>(rows) * weights(points) / 2;
  }
  double transforms(int64_t rows, int64_t points) const {
    return kTransformCycles *
           static_cast<double>(rows * points * (input_vectors_ + output_vectors_));
  }
  double copy_of_input(int64_t pixels) const {
    return kCopyCycles * static_cast<double>(pixels * input_vectors_);
  }

 private:
  int64_t inputs_, input_vectors_, output_vectors_;
};

}  // namespace

double cycles_per_byte(double working_bytes, const Target& target) {
  const auto second = static_cast<double>(target.l2_bytes);
  // Other programs have a share of the third too.
  const double third = static_cast<double>(target.l3_bytes) / (4 * std::max(target.cores, 2));
  const auto missed = [&](double room) {
    return std::max(1 - kUsableCache * room / working_bytes, 0.0);
  };
  return missed(second) * kThirdCacheCycles +
         missed(second + third) * (1 / kBytesPerCycle - kThirdCacheCycles);
}

Target seen_by_tile(Target target, DType left, bool has_nibbles, bool has_pairs) {
  // A block has sums of its own. With few registers, the outer ones had better be spilled.
  if (has_nibbles && left != DType::F32)
    target.vector_registers = std::max(target.vector_registers / 2, 16);
  // Products in 16 bits need a register on their way to the sums, and pairs one to widen them.
  target.vector_registers -= (left == DType::I16 || has_pairs) + (has_pairs && !has_nibbles);
  return target;
}

int panel_width(int64_t columns, DType dtype, const Target& target) {
  const int lanes = target.vector_bytes / size_of(dtype);
  const int most = most_vectors(target);
  if (const auto forced = target.overrides.vectors) return std::clamp(*forced, 1, most) * lanes;
  int best = 1;
  double best_score = 0;
  for (int vectors = 1; vectors <= most; ++vectors) {
    const double score =
        speed(most_rows(vectors, target), vectors) * utilisation(columns, int64_t{vectors} * lanes);
    if (score > best_score) std::tie(best, best_score) = std::pair(vectors, score);
  }
  return best * lanes;
}

int panel_width(const SharedProduct& product, DType dtype, const Target& target, int cores) {
  const int lanes = target.vector_bytes / size_of(dtype);
  const int widest = panel_width(product.columns, dtype, target);
  if (cores < kManyCores) return widest;
  // For one term of the sum, on the busiest core.
  const auto cycles_with = [&](int vectors) {
    const int height = tile_rows(product.rows, vectors, target);
    const int64_t tiles = ceil_div<int64_t>(product.rows, height);
    const int64_t panels = ceil_div<int64_t>(product.columns, int64_t{vectors} * lanes);
    const int64_t sharers = std::max<int64_t>(cores / product.batches, 1);
    const double tile_cycles = height * vectors / (2 * speed(height, vectors));
    double fewest = std::numeric_limits<double>::infinity();
    for (int64_t groups = 1; groups <= std::min(sharers, panels); ++groups) {
      const auto own_panels = static_cast<double>(ceil_div(panels, groups));
      const auto own_tiles = static_cast<double>(ceil_div(tiles, sharers / groups));
      fewest = std::min(fewest,
                        own_tiles * (own_panels * tile_cycles + height * product.element_cycles) +
                            own_panels * vectors * target.vector_bytes / kBytesPerCycle);
    }
    return fewest;
  };
  int best = widest / lanes;
  for (int vectors = best - 1; vectors > 0; --vectors) {
    if (cycles_with(vectors) < kNarrowingMargin * cycles_with(best)) best = vectors;
  }
  return best * lanes;
}

int loop_panel_width(int64_t rows, int64_t columns, DType dtype, const Target& target) {
  const int lanes = target.vector_bytes / size_of(dtype);
  const auto score = [&](int vectors) {
    return speed(tile_rows(rows, vectors, target), vectors, rows) *
           utilisation(columns, int64_t{vectors} * lanes);
  };
  int best = 1;
  for (int vectors = 2; vectors <= (rows == 1 ? kWidestLoneRow : most_vectors(target)); ++vectors) {
    if (score(vectors) > score(best)) best = vectors;
  }
  return std::clamp(target.overrides.vectors.value_or(best), 1, kWidestLoneRow) * lanes;
}

double cost_of_width(const SharedProduct& product, int width, DType dtype, const Target& target) {
  const auto speed_with = [&](int columns) {
    const int vectors = std::max(columns * size_of(dtype) / target.vector_bytes, 1);
    return speed(tile_rows(product.rows, vectors, target), vectors);
  };
  return std::max(speed_with(panel_width(product.columns, dtype, target)) / speed_with(width), 1.0);
}

SharedProduct winograd_product(int64_t patches, int64_t outputs, const Target& target) {
  return {1, patches, outputs, kTransformCycles * size_of(DType::F32) / target.vector_bytes};
}

int winograd_panel_width(int64_t patches, int64_t outputs, bool transforms_in_kernel,
                         const Target& target, int cores) {
  const int width =
      panel_width(winograd_product(patches, outputs, target), DType::F32, target, cores);
  // The products of all points are then held from chunk to chunk, and must stay in the second
  // cache.
  const bool narrows = transforms_in_kernel && !target.overrides.vectors;
  return narrows ? std::min(width, kWidestTransformedPanel) : width;
}

// Few heights are on offer, since each is one more kernel to compile.
int tile_rows(int64_t rows, int vectors, const Target& target) {
  const int most = most_rows(vectors, target);
  if (const auto forced = target.overrides.rows) return std::clamp(*forced, 1, most);
  if (rows < most || most == 1)
    return std::min(static_cast<int>(std::bit_ceil(static_cast<uint64_t>(rows))), most);
  const int lower = rows < 2 * most - 2 ? static_cast<int>(ceil_div<int64_t>(rows, 2)) : most - 1;
  return speed(lower, vectors, rows) > 1.02 * speed(most, vectors, rows) ? lower : most;
}

int even_tile_rows(int64_t rows, int vectors, const Target& target) {
  int best = 1;
  for (int height = 2; height <= most_rows(vectors, target); ++height) {
    if (speed(height, vectors, rows) > speed(best, vectors, rows)) best = height;
  }
  return best;
}

int64_t SmallConvolution::patches(int side) const {
  return images * ceil_div<int64_t>(height, tiling(side).results(0)) *
         ceil_div<int64_t>(width, tiling(side).results(1));
}

WinogradChoice choose_winograd(const SmallConvolution& layer, bool has_kept_weights,
                               bool may_transform_in_kernel, const Target& target) {
  const Work work(layer, target);
  const auto with_packed_weights = [&](int64_t rows, int64_t points, bool transforms) {
    const double arithmetic = work.products(rows, points);
    const double streaming = work.weights(points) * target.vector_bytes / kBytesPerCycle;
    const double preparing = has_kept_weights ? 0 : (transforms ? 2 : 1) * streaming;
    // Arithmetic hides most of the weights' way from memory.
    return std::max(arithmetic, streaming) + 0.3 * std::min(arithmetic, streaming) + preparing;
  };
  WinogradChoice best;
  const int64_t taps = layer.tiling(1).points();
  double fewest = kWinogradMargin * with_packed_weights(layer.patches(1), taps, false) *
                  static_cast<double>(layer.direct_depth) /
                  static_cast<double>(layer.inputs * taps);
  if (layer.is_strided) fewest -= work.copy_of_input(layer.patches(1));
  const std::optional<int> forced = target.overrides.winograd;
  if (forced) fewest = std::numeric_limits<double>::infinity();
  for (int side = 2; side < kMostWinogradPoints; ++side) {
    if (!layer.tiling(side).is_supported() || side != forced.value_or(side)) continue;
    const auto rows = round_up<int64_t>(layer.patches(side), 2);
    const int64_t points = layer.tiling(side).points();
    const auto consider = [&](double cycles, bool transforms_in_kernel) {
      cycles += work.transforms(rows, points);
      if (cycles < fewest) best = {side, transforms_in_kernel};
      fewest = std::min(fewest, cycles);
    };
    const bool is_bulky =
        may_transform_in_kernel && work.weights(points) * target.vector_bytes >= kBulkyWeightBytes;
    consider(with_packed_weights(rows, points, true) * (is_bulky ? kBulkPenalty : 1), false);
    if (!may_transform_in_kernel) continue;
    const auto blocks = static_cast<double>(ceil_div(rows, kMostWinogradPatches));
    consider(kResumingFactor * work.products(rows, points) +
                 blocks * work.weights(points) * kWeightTransformCycles,
             true);
  }
  return best;
}

int winograd_gradient_tile(const SmallConvolution& layer, const Target& target) {
  const Work work(layer, target);
  int best = 0;
  double fewest = work.products(layer.patches(1), 9);
  for (const int side : {2, 4}) {
    const int64_t rows = layer.patches(side);
    const int64_t points = layer.tiling(side).points();
    const auto stages = static_cast<double>(ceil_div(rows, kLongestWinogradStage));
    const double cycles = work.products(rows, points) + work.transforms(rows, points) +
                          stages * work.weights(points) * kWeightTransformCycles;
    if (cycles < fewest) std::tie(best, fewest) = std::pair(side, cycles);
  }
  return best;
}

}  // namespace wick::kernels
