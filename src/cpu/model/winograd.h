// Winograd's F(m, r) in one dimension, for the handles of both IRs. Its m + r - 1 points are 0,
// pairs ±p, and infinity. A pair shares its even and its odd part. One point alone is the identity.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ir/operators.h"
#include "support/words.h"

namespace wick::kernels::winograd {

using Numbers = std::vector<double>;

/// Exact in binary, and with the least rounding error. Two pairs halve that of the usual 1 and 2.
inline Numbers pairs_among(int points) {
  return points == 4 ? Numbers{1} : points == 6 ? Numbers{0.625, 1.5} : Numbers{0.5, 1, 2};
}

/// The coefficients of the product of x² - p² over the pairs other than `point`, lowest first.
inline Numbers vanishing_polynomial(int points, double point) {
  Numbers product = {1};
  for (const double other : pairs_among(points)) {
    if (other == point) continue;
    product.insert(product.begin(), 0);
    for (int i = 0; i + 1 < count(product); ++i) product[i] -= other * other * product[i + 1];
  }
  return product;
}

/// What interpolation multiplies a finite point's product by. The taps' side bears it.
inline double share_of(int points, double point) {
  double divisor = point == 0 ? 1 : 2 * point * point;
  for (const double other : pairs_among(points))
    divisor *= other == point ? 1 : point * point - other * other;
  return 1 / divisor;
}

/// Of at least one term. A factor of 1 costs no multiplication.
template <Handle H>
H weighted_sum(std::vector<std::pair<H, double>> terms) {
  std::stable_partition(terms.begin(), terms.end(),
                        [](const auto& term) { return term.second == 1; });
  H sum = terms[0].second == 1 ? terms[0].first : terms[0].first * terms[0].second;
  for (int i = 1; i < count(terms); ++i) {
    const auto& [value, factor] = terms[i];
    sum = factor == 1 ? sum + value : factor == -1 ? sum - value : mul_add(value, factor, sum);
  }
  return sum;
}

/// The sum of every second value from `first` on, each times its factor.
template <Handle H>
H every_second(const std::vector<H>& values, int first, const Numbers& factors) {
  std::vector<std::pair<H, double>> terms;
  for (int i = 0; i < count(factors) && first + 2 * i < count(values); ++i)
    terms.emplace_back(values[first + 2 * i], factors[i]);
  return weighted_sum(std::move(terms));
}

template <Handle H>
void append_pair(std::vector<H>& points, const H& even, const H& odd, double factor) {
  for (const double sign : {1, -1})
    points.push_back(weighted_sum<H>({{even, 1}, {odd, sign * factor}}));
}

/// From a patch's inputs to as many points.
template <Handle H>
std::vector<H> transform_input(const std::vector<H>& inputs) {
  const int points = count(inputs);
  if (points == 1) return inputs;
  std::vector<H> result = {every_second(inputs, 0, vanishing_polynomial(points, 0))};
  for (const double point : pairs_among(points)) {
    const Numbers factors = vanishing_polynomial(points, point);
    append_pair(result, every_second(inputs, 2, factors), every_second(inputs, 1, factors), point);
  }
  result.push_back(every_second(inputs, 1, vanishing_polynomial(points, 0)));
  return result;
}

/// What a line along the window holds: weights, or a patch's results. Gradients go the other way.
enum class Line : uint8_t { Taps, Results };

/// The polynomial with these coefficients at each point.
template <Handle H>
std::vector<H> to_points(const std::vector<H>& coefficients, Line line, int points) {
  if (points == 1) return coefficients;
  const auto share = [&](double point) { return line == Line::Taps ? share_of(points, point) : 1; };
  std::vector<H> result = {weighted_sum<H>({{coefficients[0], share(0)}})};
  for (const double point : pairs_among(points)) {
    const auto part = [&](int first, double scale) {
      Numbers factors;
      for (int i = 0; i < points; i += 2) factors.push_back(scale * std::pow(point, i));
      return every_second(coefficients, first, factors);
    };
    append_pair(result, part(0, share(point)), part(1, 1), point * share(point));
  }
  result.push_back(coefficients.back());
  return result;
}

/// The transpose of `to_points`: from the products at the points to a line of this length.
template <Handle H>
std::vector<H> from_points(const std::vector<H>& products, Line line, int length) {
  const int points = count(products);
  if (points == 1) return products;
  const auto share = [&](double point) { return line == Line::Taps ? share_of(points, point) : 1; };
  const Numbers pairs = pairs_among(points);
  std::vector<H> parts;  // Each pair's even and odd one.
  for (int i = 1; i + 1 < points; i += 2) append_pair(parts, products[i], products[i + 1], 1);
  std::vector<H> result;
  for (int power = 0; power < length; ++power) {
    std::vector<std::pair<H, double>> terms;
    if (power == 0) terms.emplace_back(products[0], share(0));
    if (power == length - 1) terms.emplace_back(products.back(), 1);
    for (int i = 0; i < count(pairs); ++i)
      terms.emplace_back(parts[2 * i + power % 2], std::pow(pairs[i], power) * share(pairs[i]));
    result.push_back(weighted_sum(std::move(terms)));
  }
  return result;
}

/// Applies `transform(line, axis)` along both axes of a patch with these extents. `at(row, column)`
/// reads it, and `put(row, column, value)` takes the result.
template <typename At, typename Transform, typename Put>
void transform_both_axes(std::array<int, 2> extents, const At& at, const Transform& transform,
                         const Put& put) {
  using Values = std::vector<decltype(at(0, 0))>;
  std::vector<Values> rows;
  for (int row = 0; row < extents[0]; ++row) {
    Values line;
    for (int column = 0; column < extents[1]; ++column) line.push_back(at(row, column));
    rows.push_back(transform(line, 1));
  }
  for (int column = 0; column < count(rows[0]); ++column) {
    Values line;
    for (const Values& row : rows) line.push_back(row[column]);
    line = transform(line, 0);
    for (int row = 0; row < count(line); ++row) put(row, column, line[row]);
  }
}

}  // namespace wick::kernels::winograd
