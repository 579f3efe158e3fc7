// Winograd's F(m, 3) in one dimension, for the handles of both IRs. The points are 0, one pair ±p
// for m = 2 or two pairs for m = 4, and infinity. Pairs share their even and odd parts.
#pragma once

#include <vector>

#include "ir/operators.h"
#include "support/words.h"

namespace wick::kernels::winograd {

// Exact in binary, and they halve the rounding error of the usual 1 and 2.
inline constexpr double kNear = 0.625;
inline constexpr double kFar = 1.5;

/// From m + 2 inputs to as many points.
template <Handle H>
std::vector<H> transform_input(const std::vector<H>& d) {
  if (count(d) == 4) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  constexpr double near = kNear * kNear;
  constexpr double far = kFar * kFar;
  const auto outermost = [&](int i) {
    return mul_add(d[i], near * far, mul_add(d[i + 2], -(near + far), d[i + 4]));
  };
  std::vector<H> points = {outermost(0)};
  for (const auto& [point, other] : {std::pair(kNear, far), std::pair(kFar, near)}) {
    const H even = mul_add(d[2], -other, d[4]);
    const H odd = mul_add(d[1], -other, d[3]);
    points.insert(points.end(), {mul_add(odd, point, even), mul_add(odd, -point, even)});
  }
  points.push_back(outermost(1));
  return points;
}

/// From 3 taps to m + 2 points.
template <Handle H>
std::vector<H> transform_weight(const std::vector<H>& g, int m) {
  const auto pair_at = [&](double point, double divisor) {
    const H even = mul_add(g[2], point * point / divisor, g[0] * (1 / divisor));
    return std::pair(mul_add(g[1], point / divisor, even), mul_add(g[1], -point / divisor, even));
  };
  if (m == 2) {
    const auto [plus, minus] = pair_at(1, 2);
    return {-g[0], plus, minus, g[2]};
  }
  constexpr double near = kNear * kNear;
  constexpr double far = kFar * kFar;
  const auto [near_plus, near_minus] = pair_at(kNear, 2 * near * (near - far));
  const auto [far_plus, far_minus] = pair_at(kFar, 2 * far * (far - near));
  return {g[0] * (1 / (near * far)), near_plus, near_minus, far_plus, far_minus, g[2]};
}

/// From m + 2 products to m results.
template <Handle H>
std::vector<H> transform_output(const std::vector<H>& p) {
  const H near_even = p[1] + p[2];
  const H near_odd = p[1] - p[2];
  if (count(p) == 4) return {p[0] + near_even, near_odd + p[3]};
  const H far_even = p[3] + p[4];
  const H far_odd = p[3] - p[4];
  return {p[0] + near_even + far_even, mul_add(near_odd, kNear, far_odd * kFar),
          mul_add(near_even, kNear * kNear, far_even * (kFar * kFar)),
          mul_add(near_odd, kNear * kNear * kNear, mul_add(far_odd, kFar * kFar * kFar, p[5]))};
}

/// The transpose of `transform_output`: from the gradients of m results to m + 2 points.
template <Handle H>
std::vector<H> transform_gradient(const std::vector<H>& y) {
  if (count(y) == 2) return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  std::vector<H> points = {y[0]};
  for (const double point : {kNear, kFar}) {
    const H even = mul_add(y[2], point * point, y[0]);
    const H odd = mul_add(y[3], point * point, y[1]);
    points.insert(points.end(), {mul_add(odd, point, even), mul_add(odd, -point, even)});
  }
  points.push_back(y[3]);
  return points;
}

/// The transpose of `transform_weight`: from m + 2 products to the gradients of 3 taps.
template <Handle H>
std::vector<H> transform_to_taps(const std::vector<H>& p) {
  if (count(p) == 4) {
    const H even = (p[1] + p[2]) * 0.5;
    return {even - p[0], (p[1] - p[2]) * 0.5, even + p[3]};
  }
  constexpr double near = kNear * kNear;
  constexpr double far = kFar * kFar;
  constexpr double near_share = 1 / (2 * near * (near - far));
  constexpr double far_share = 1 / (2 * far * (far - near));
  const H near_even = p[1] + p[2];
  const H far_even = p[3] + p[4];
  return {mul_add(near_even, near_share, mul_add(far_even, far_share, p[0] * (1 / (near * far)))),
          mul_add(p[1] - p[2], kNear * near_share, (p[3] - p[4]) * (kFar * far_share)),
          mul_add(near_even, near * near_share, mul_add(far_even, far * far_share, p[5]))};
}

/// Applies a transform along both axes of a square with `side` rows. `at(row, column)` reads it,
/// and `put(row, column, value)` takes the result.
template <typename At, typename Transform, typename Put>
void transform_square(int side, const At& at, const Transform& transform, const Put& put) {
  using Line = std::vector<decltype(at(0, 0))>;
  std::vector<Line> rows;
  for (int row = 0; row < side; ++row) {
    Line line;
    for (int column = 0; column < side; ++column) line.push_back(at(row, column));
    rows.push_back(transform(line));
  }
  for (int column = 0; column < count(rows[0]); ++column) {
    Line line;
    for (const Line& row : rows) line.push_back(row[column]);
    line = transform(line);
    for (int row = 0; row < count(line); ++row) put(row, column, line[row]);
  }
}

}  // namespace wick::kernels::winograd
