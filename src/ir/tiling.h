// How Winograd's method cuts the two spatial axes of a convolution into patches.
#pragma once

#include <array>

namespace wick {

/// Along one axis.
inline constexpr int kMostWinogradPoints = 8;

struct WinogradTiling {
  /// A patch's results along each axis that has more than one tap.
  int side = 0;
  std::array<int, 2> taps = {3, 3};

  int results(int axis) const { return taps[axis] == 1 ? 1 : side; }
  int points(int axis) const { return results(axis) + taps[axis] - 1; }
  int results() const { return results(0) * results(1); }
  int points() const { return points(0) * points(1); }

  /// Of those that the direct method takes.
  double share_of_products() const {
    return static_cast<double>(points()) / (results() * taps[0] * taps[1]);
  }

  bool is_three_by_three() const { return taps[0] == 3 && taps[1] == 3; }

  /// Within these bounds, rounding errors grow about as much as those of F(4x4, 3x3) do.
  bool is_supported() const {
    const auto has_transform = [&](int axis) {
      return taps[axis] == 1 ||
             (taps[axis] > 1 && points(axis) % 2 == 0 && points(axis) <= kMostWinogradPoints);
    };
    return side > 1 && has_transform(0) && has_transform(1) && points() > 1 && points() <= 36;
  }
};

}  // namespace wick
