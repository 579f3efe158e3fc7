#include "loops/math/vector_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <iomanip>
#include <numbers>
#include <random>

#include "elementwise_kernel.h"
#include "support/error.h"

namespace wick::loops {
namespace {

using Exact = long double;

constexpr double kMaxUlps = 4;
constexpr int kSamples = 20'000;
const auto kAllDigits = std::setprecision(17);

/// Newton's method, on log(erfc) in the tail, where erf is too flat.
Exact exact_erfinv(Exact x) {
  const Exact a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * HUGE_VALL : NAN;
  Exact y = std::sqrt(-std::log1p(-a * a));
  for (int step = 0; step < 6; ++step) {
    const Exact slope = 2 * std::numbers::inv_sqrtpi_v<Exact> * std::exp(-y * y);
    const Exact tail = std::erfc(y);
    y += (a < 0.5 ? a - std::erf(y) : tail * std::log(tail / (1 - a))) / slope;
  }
  return std::copysign(y, x);
}

Exact exact(Arith function, Exact x, Exact y) {
  switch (function) {
    case Arith::Exp:
      return std::exp(x);
    case Arith::Exp2:
      return std::exp2(x);
    case Arith::Expm1:
      return std::expm1(x);
    case Arith::Log:
      return std::log(x);
    case Arith::Log2:
      return std::log2(x);
    case Arith::Log10:
      return std::log10(x);
    case Arith::Log1p:
      return std::log1p(x);
    case Arith::Sin:
      return std::sin(x);
    case Arith::Cos:
      return std::cos(x);
    case Arith::Tan:
      return std::tan(x);
    case Arith::Asin:
      return std::asin(x);
    case Arith::Acos:
      return std::acos(x);
    case Arith::Atan:
      return std::atan(x);
    case Arith::Sinh:
      return std::sinh(x);
    case Arith::Cosh:
      return std::cosh(x);
    case Arith::Tanh:
      return std::tanh(x);
    case Arith::Asinh:
      return std::asinh(x);
    case Arith::Acosh:
      return std::acosh(x);
    case Arith::Atanh:
      return std::atanh(x);
    case Arith::Erf:
      return std::erf(x);
    case Arith::Erfc:
      return std::erfc(x);
    case Arith::Erfinv:
      return exact_erfinv(x);
    case Arith::Atan2:
      return std::atan2(x, y);
    case Arith::Pow:
      return std::pow(x, y);
    default:
      fail(name_of(function), " has no reference");
  }
}

/// Infinite if a NaN, an infinity, an exact zero or a sign is wrong.
template <typename T>
double ulps_between(T actual, Exact expected) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(actual) || std::isnan(expected)) {
    return std::isnan(actual) && std::isnan(expected) ? 0 : HUGE_VAL;
  }
  if (std::signbit(actual) != std::signbit(expected)) return HUGE_VAL;
  if (expected == 0 || std::isinf(actual) || std::isinf(static_cast<T>(expected))) {
    return actual == static_cast<T>(expected) ? 0 : HUGE_VAL;
  }
  const int exponent = std::max(std::ilogb(expected) + 1, Limits::min_exponent);
  return static_cast<double>(std::ldexp(std::abs(actual - expected), Limits::digits - exponent));
}

/// One array for each operand.
template <typename T>
using Columns = std::vector<std::vector<T>>;

/// The edges of the types, of the functions' domains and of the algorithms' ranges.
template <typename T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 20, 0x1p23, 0x1p24, 0x1p28, 0x1p52, 0x1p53};
  edges.insert(edges.end(),
               {Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
  for (const Exact limit : {Exact{Limits::max()}, Exact{Limits::denorm_min()}}) {
    edges.insert(edges.end(), {T(std::log(limit)), T(std::log(2 * limit)), T(std::log2(limit))});
  }
  // An f32 within 2^-29 of a multiple of pi / 2, and an f64 within 2^-60.
  edges.push_back(std::ldexp(T(16367173), 72));
  edges.push_back(std::ldexp(T(6381956970095103), 797));
  std::vector<T> values;
  for (const T edge : edges) {
    for (const T value : {std::nextafter(edge, -Limits::infinity()), edge,
                          std::nextafter(edge, Limits::infinity())}) {
      values.insert(values.end(), {value, -value});
    }
  }
  return values;
}

template <typename T>
Columns<T> special_cases(Arith function) {
  const std::vector<T> values = special_values<T>();
  if (arity(function) == 1) return {values};
  Columns<T> pairs(2);
  for (const T value : values) {
    pairs[0].insert(pairs[0].end(), values.size(), value);
    pairs[1].insert(pairs[1].end(), values.begin(), values.end());
  }
  return pairs;
}

template <typename T>
class Sampler {
 public:
  Columns<T> draw(Arith function, int samples) {
    Columns<T> columns(arity(function));
    for (int i = 0; i < samples; ++i) {
      const T x = number();
      columns[0].push_back(x);
      if (arity(function) == 2) columns[1].push_back(function == Arith::Pow ? power(x) : number());
    }
    return columns;
  }

 private:
  using Limits = std::numeric_limits<T>;

  double uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(bits_);
  }
  Exact log_uniform(double low, double high) { return std::exp2(Exact{uniform(low, high)}); }
  Exact sign() { return bits_() % 2 == 0 ? 1 : -1; }

  Exact magnitude() {
    switch (bits_() % 7) {
      case 0:
        return log_uniform(Limits::min_exponent - Limits::digits, Limits::max_exponent);
      case 1:
        return log_uniform(-30, 30);
      case 2:
        return log_uniform(-4, 5);
      case 3:
        return uniform(0, 1.5);
      case 4:
        return uniform(0, 1.1 * Limits::max_exponent);
      case 5:
        return 1 + sign() * log_uniform(-Limits::digits, 0);
      default:
        return std::round(log_uniform(0, 30)) * std::numbers::pi_v<Exact> / 2;
    }
  }

  T number() { return static_cast<T>(sign() * magnitude()); }

  /// Mostly exponents that spread the powers of `base` over the type's range.
  T power(T base) {
    if (bits_() % 4 == 0) return number();
    const double spread = uniform(-1.2, 1.1) * Limits::max_exponent / std::log2(std::abs(base));
    return static_cast<T>(base < 0 ? std::round(spread) : spread);
  }

  std::mt19937_64 bits_{1};
};

template <typename T>
ElementwiseKernel compile(Arith function, int first_lanes, int second_lanes = 1) {
  const DType dtype = std::is_same_v<T, float> ? DType::F32 : DType::F64;
  std::vector<loops::Type> types = {{dtype, first_lanes}, {dtype, second_lanes}};
  types.resize(arity(function));
  return {types, [&](const loops::Regs& operands) { return elementary(function, operands); }};
}

template <typename T>
std::vector<T> evaluate(Arith function, int lanes, const Columns<T>& operands) {
  return compile<T>(function, lanes, lanes).template run<T>(operands);
}

struct WorstCase {
  double ulps = 0;
  std::string description;
};

template <typename T>
WorstCase worst_case(Arith function, const Columns<T>& operands, const std::vector<T>& results) {
  WorstCase worst;
  for (size_t i = 0; i < results.size(); ++i) {
    const T x = operands.front()[i];
    const T y = operands.back()[i];
    const Exact expected = exact(function, x, y);
    if (const double ulps = ulps_between(results[i], expected); ulps > worst.ulps) {
      const std::string second = arity(function) == 2 ? text(kAllDigits, ", ", y) : "";
      worst = {ulps, text(kAllDigits, "f", 8 * sizeof(T), " ", name_of(function), "(", x, second,
                          ") is ", expected, ", not ", results[i])};
    }
  }
  return worst;
}

template <typename T>
void expect_accurate(Arith function, int lanes, const Columns<T>& operands) {
  const WorstCase worst = worst_case(function, operands, evaluate(function, lanes, operands));
  EXPECT_LE(worst.ulps, kMaxUlps) << worst.description << ", at " << lanes << " lanes";
}

std::vector<Arith> elementary_functions() {
  std::vector<Arith> functions;
  for (int i = 0; i < count(kArithNames); ++i) {
    if (is_elementary(static_cast<Arith>(i))) functions.push_back(static_cast<Arith>(i));
  }
  return functions;
}

class Elementary : public testing::TestWithParam<Arith> {};

TEST_P(Elementary, IsAccurateOverTheWholeRange) {
  expect_accurate(GetParam(), 16, Sampler<float>().draw(GetParam(), kSamples));
  expect_accurate(GetParam(), 8, Sampler<double>().draw(GetParam(), kSamples));
}

TEST_P(Elementary, FollowsC99OnSpecialValues) {
  for (const int lanes : {1, 3, 4}) {
    expect_accurate(GetParam(), lanes, special_cases<float>(GetParam()));
    expect_accurate(GetParam(), lanes, special_cases<double>(GetParam()));
  }
}

// Measures the figures in docs/elementary-functions.md.
TEST_P(Elementary, DISABLED_PrintsItsWorstError) {
  const auto print = [](const auto& operands) {
    const WorstCase worst = worst_case(GetParam(), operands, evaluate(GetParam(), 8, operands));
    std::cout << text(std::fixed, std::setprecision(2), worst.ulps, " ulp: ", worst.description,
                      "\n");
    EXPECT_LE(worst.ulps, kMaxUlps);
  };
  print(Sampler<float>().draw(GetParam(), 50 * kSamples));
  print(Sampler<double>().draw(GetParam(), 50 * kSamples));
}

INSTANTIATE_TEST_SUITE_P(VectorMath, Elementary, testing::ValuesIn(elementary_functions()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

template <typename T>
void expect_scalar_to_splat(Arith function, int scalar_side) {
  constexpr int kLanes = 4;
  Columns<T> operands = Sampler<T>().draw(function, 1000);
  std::vector<T>& scalars = operands[scalar_side];
  for (size_t i = 0; i < scalars.size(); ++i) scalars[i] = scalars[i - i % kLanes];
  const ElementwiseKernel kernel =
      scalar_side == 0 ? compile<T>(function, 1, kLanes) : compile<T>(function, kLanes, 1);
  const WorstCase worst = worst_case(function, operands, kernel.run<T>(operands));
  EXPECT_LE(worst.ulps, kMaxUlps) << worst.description;
}

TEST(VectorMath, MixesScalarsAndVectors) {
  for (const Arith function : {Arith::Atan2, Arith::Pow}) {
    for (const int side : {0, 1}) {
      expect_scalar_to_splat<float>(function, side);
      expect_scalar_to_splat<double>(function, side);
    }
  }
}

template <typename T>
void expect_exact(Arith function, const Columns<T>& operands, const std::vector<T>& expected) {
  EXPECT_EQ(evaluate(function, 4, operands), expected) << name_of(function);
}

template <typename T>
void expect_exact_landmarks() {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  for (const Arith function : {Arith::Exp, Arith::Cos, Arith::Cosh, Arith::Erfc}) {
    expect_exact<T>(function, {{0}}, {1});
  }
  for (const Arith function : {Arith::Tanh, Arith::Erf}) {
    expect_exact<T>(function, {{-kInfinity, -30, 30, kInfinity}}, {-1, -1, 1, 1});
  }
  expect_exact<T>(Arith::Expm1, {{-kInfinity}}, {-1});
  expect_exact<T>(Arith::Erfc, {{-kInfinity}}, {2});
  expect_exact<T>(Arith::Exp2, {{-149, -1, 10, 127}}, {0x1p-149, 0.5, 1024, 0x1p127});
  expect_exact<T>(Arith::Log2, {{0x1p-149, 0.5, 1024, 0x1p127}}, {-149, -1, 10, 127});

  Columns<T> operands(2);
  std::vector<T> powers;
  for (int base = 2; base <= 100; ++base) {
    Exact power = base;
    for (int n = 1; power < 2 / std::numeric_limits<T>::epsilon(); ++n, power *= base) {
      operands[0].push_back(static_cast<T>(base));
      operands[1].push_back(static_cast<T>(n));
      powers.push_back(static_cast<T>(power));
    }
  }
  expect_exact(Arith::Pow, operands, powers);
  expect_exact<T>(Arith::Log10, {{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10}},
                  {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
}

// Programs floor these results or compare them for equality, where an ulp is too much.
TEST(VectorMath, IsExactAtLandmarks) {
  expect_exact_landmarks<float>();
  expect_exact_landmarks<double>();
}

TEST(VectorMath, RejectsOtherTypesAndOperations) {
  loops::Builder builder("test");
  EXPECT_THROW(elementary(Arith::Exp, {builder.index(1)}), Error);
  EXPECT_THROW(elementary(Arith::Sqrt, {builder.constant(Literal::real(DType::F32, 1))}), Error);
}

}  // namespace
}  // namespace wick::loops
