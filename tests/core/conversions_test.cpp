#include "loops/math/conversions.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "elementwise_kernel.h"
#include "support/error.h"

namespace wick::loops {
namespace {

constexpr uint16_t kSign = 0x8000;

/// A 16-bit float, from its definition.
struct Format {
  DType dtype;
  int mantissa_bits;
  int bias;

  uint16_t infinity() const { return (2 * bias + 1) << mantissa_bits; }
  bool is_nan(uint16_t bits) const { return (bits & ~kSign) > infinity(); }

  /// Reads infinity as the next power of two, which is how rounding treats it.
  double magnitude(int bits) const {
    const int exponent = bits >> mantissa_bits;
    const int one = 1 << mantissa_bits;
    const int significand = bits % one + (exponent > 0 ? one : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits);
  }

  float value(uint16_t bits) const {
    const int rest = bits & ~kSign;
    const float size = rest == infinity() ? HUGE_VALF : static_cast<float>(magnitude(rest));
    return bits == rest ? size : -size;
  }
};

class HalfConversion : public testing::TestWithParam<std::tuple<Format, int>> {
 protected:
  static const Format& format() { return std::get<Format>(GetParam()); }

  template <typename Result, typename Operand>
  static std::vector<Result> run(DType from, DType to, const std::vector<Operand>& values) {
    const ElementwiseKernel kernel({{from, std::get<int>(GetParam())}},
                                   [&](const loops::Regs& x) { return convert(x[0], to); });
    return kernel.run<Result, Operand>({values});
  }

  static std::vector<uint16_t> narrow(const std::vector<float>& values) {
    return run<uint16_t>(DType::F32, format().dtype, values);
  }
};

TEST_P(HalfConversion, WidensAndRestoresEveryPattern) {
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const std::vector<float> wide = run<float>(format().dtype, DType::F32, patterns);
  const std::vector<uint16_t> restored = narrow(wide);
  for (const uint16_t bits : patterns) {
    if (format().is_nan(bits)) {
      ASSERT_TRUE(std::isnan(wide[bits]) && format().is_nan(restored[bits])) << bits;
    } else {
      ASSERT_EQ(std::bit_cast<uint32_t>(wide[bits]), std::bit_cast<uint32_t>(format().value(bits)));
      ASSERT_EQ(restored[bits], bits);
    }
  }
}

// The first tie is with zero, and the last with infinity.
TEST_P(HalfConversion, RoundsEveryTieToEvenAndItsNeighboursToNearest) {
  std::vector<float> values;
  std::vector<uint16_t> expected;
  const auto expect = [&](float value, int bits) {
    values.insert(values.end(), {value, -value});
    expected.push_back(bits);
    expected.push_back(bits | kSign);
  };
  for (int below = 0; below < format().infinity(); ++below) {
    const auto tie =
        static_cast<float>((format().magnitude(below) + format().magnitude(below + 1)) / 2);
    expect(std::nextafter(tie, 0.0F), below);
    expect(tie, below + below % 2);
    expect(std::nextafter(tie, HUGE_VALF), below + 1);
  }
  const std::vector<uint16_t> actual = narrow(values);
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(actual[i], expected[i]) << values[i];
}

TEST_P(HalfConversion, OverflowsAndUnderflowsWithTheSign) {
  const float huge = std::numeric_limits<float>::max();
  const float tiny = std::numeric_limits<float>::denorm_min();
  const uint16_t infinity = format().infinity();
  const std::vector<uint16_t> expected = {infinity, uint16_t(infinity | kSign), 0, kSign};
  EXPECT_EQ(narrow({huge, -huge, tiny, -tiny}), expected);
}

// Rounding these as numbers would give an infinity or a zero.
TEST_P(HalfConversion, KeepsEveryKindOfNan) {
  for (const uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xff800001U, 0xffffffffU}) {
    EXPECT_TRUE(format().is_nan(narrow({std::bit_cast<float>(nan)})[0])) << nan;
  }
}

TEST_P(HalfConversion, ReachesOtherTypesThroughF32) {
  // Above a tie as an f64, and on it as an f32.
  const double value = 1 + std::ldexp(0.5, -format().mantissa_bits) + 0x1p-40;
  EXPECT_EQ(run<uint16_t>(DType::F64, format().dtype, std::vector{value}), narrow({1}));
  EXPECT_EQ(run<uint16_t>(DType::I32, format().dtype, std::vector{-3, 96}), narrow({-3, 96}));
  EXPECT_EQ(run<int32_t>(format().dtype, DType::I32, narrow({-2.75, 96})), (std::vector{-2, 96}));
}

INSTANTIATE_TEST_SUITE_P(Conversions, HalfConversion,
                         testing::Combine(testing::Values(Format{DType::F16, 10, 15},
                                                          Format{DType::BF16, 7, 127}),
                                          testing::Values(1, 16)),
                         [](const auto& info) {
                           return text(std::get<Format>(info.param).dtype, "x",
                                       std::get<int>(info.param));
                         });

}  // namespace
}  // namespace wick::loops
