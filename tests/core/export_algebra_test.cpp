// What an export proves about sizes, against trying them all.

#include <gtest/gtest.h>

#include <random>

#include "export/coverage.h"
#include "export/number_table.h"
#include "loader/numbers.h"

namespace wick::exporting {
namespace {

using format::Operation;
using enum Guard::Relation;

const Box kBox = {{2, 19}, {0, 12}};

std::vector<Words> points() {
  std::vector<Words> all;
  for (int64_t a = kBox[0].lowest; a <= kBox[0].highest; ++a) {
    for (int64_t b = kBox[1].lowest; b <= kBox[1].highest; ++b) all.push_back({a, b});
  }
  return all;
}

/// A polynomial, and what plain arithmetic gives for its expression at each point.
struct Formula {
  Polynomial polynomial;
  Words values;
};

Formula random_formula(Algebra& algebra, std::mt19937& random, int depth) {
  Formula result;
  if (depth == 0 || random() % 5 == 0) {
    const auto size = static_cast<int>(random() % 4);
    const auto constant = static_cast<int64_t>(random() % 12) - 3;
    result.polynomial = size < 2 ? algebra.size(size) : constant;
    for (const Words& point : points()) result.values.push_back(size < 2 ? point[size] : constant);
    return result;
  }
  auto operation = static_cast<Operation>(static_cast<int>(Operation::Add) + random() % 6);
  const Formula a = random_formula(algebra, random, depth - 1);
  const Formula b = random_formula(algebra, random, depth - 1);
  const bool divides = operation == Operation::Divide || operation == Operation::FloorDivide;
  if (divides && std::ranges::count(b.values, 0) > 0) operation = Operation::Add;
  result.polynomial = algebra.apply(operation, a.polynomial, b.polynomial);
  std::ranges::transform(
      a.values, b.values, std::back_inserter(result.values), [&](auto x, auto y) {
        return operation == Operation::Add        ? x + y
               : operation == Operation::Multiply ? x * y
                                                  : loader::apply(operation, x, y);
      });
  return result;
}

TEST(Algebra, NormalFormsTheirBoundsAndTheirNumbersInAFileAreRight) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    Algebra algebra(kBox);
    const auto [polynomial, values] = random_formula(algebra, random, 3);
    const auto [lowest, highest] = algebra.bounds(polynomial, kBox);
    NumberTable table;
    const uint32_t number = table.add(polynomial, algebra);
    for (int i = 0; const Words& point : points()) {
      const int64_t value = values[i++];
      ASSERT_EQ(algebra.value(polynomial, point), value) << seed;
      ASSERT_EQ(loader::Numbers(table.numbers(), point)[number], value) << seed;
      ASSERT_TRUE(lowest <= value && value <= highest) << seed;
    }
  }
}

TEST(Algebra, OneExtentHasOneForm) {
  Algebra algebra(kBox);
  const Polynomial n = algebra.size(0);
  const Polynomial m = algebra.size(1);
  const auto over = [&](const Polynomial& a, const Polynomial& b) {
    return algebra.apply(Operation::Divide, a, b);
  };
  EXPECT_TRUE(over(n * m * 6, n * 2) == m * 3);
  EXPECT_TRUE(over(over(n + 1, 2) + 1, 2) == over(n + 3, 4));
  EXPECT_TRUE(algebra.apply(Operation::Larger, n * m, m) == n * m);
}

TEST(Coverage, IsCompleteExactlyWhereEveryPointHasAProgram) {
  int complete = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Algebra algebra(kBox);
    std::vector<Guards> programs(1 + random() % 5);
    for (Guards& guards : programs) {
      for (unsigned i = 0; i <= random() % 2; ++i) {
        guards.push_back({random_formula(algebra, random, 2).polynomial - 4,
                          static_cast<Guard::Relation>(random() % 3)});
      }
    }
    const auto is_served = [&](const Words& point) {
      return std::ranges::any_of(programs, [&](const Guards& guards) {
        return std::ranges::all_of(guards, [&](const Guard& guard) {
          return guard.holds_for(algebra.value(guard.polynomial, point));
        });
      });
    };
    const Coverage coverage = find_gap(algebra, programs, {5, 5}, 100000);
    ASSERT_EQ(coverage.is_complete, std::ranges::all_of(points(), is_served)) << seed;
    ASSERT_TRUE(coverage.is_complete || (coverage.gap && !is_served(*coverage.gap))) << seed;
    complete += coverage.is_complete;
  }
  EXPECT_GT(complete, 30);
  EXPECT_LT(complete, 270);
}

TEST(Coverage, FindsOnePointAmongBillions) {
  Algebra algebra({{2, 65536}, {2, 65536}});
  const Polynomial area = algebra.size(0) * algebra.size(1);
  const Coverage coverage = find_gap(algebra, {{{area - 997 * 997, NotZero}}}, {4, 4}, 200000);
  EXPECT_EQ(coverage.gap, (Words{997, 997}));
}

}  // namespace
}  // namespace wick::exporting
