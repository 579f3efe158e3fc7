// Products of narrow numbers, against the reference's exact sums.

#include <gmock/gmock.h>

#include <algorithm>

#include "cpu/passes/pipeline.h"
#include "harness.h"
#include "ir/dots.h"
#include "jit/listing.h"
#include "loops/builder.h"

namespace wick {
namespace {

/// The host's, then two with dot products, and two without, all as code for this processor.
std::vector<Target> targets() {
  return {host_target(), with_dots(target_named("avx512"), true, true),
          with_dots(target_named("neon"), true, false), target_named("avx2"), target_named("sse2")};
}

class Dots : public testing::Test, public Program {
 protected:
  Value bytes(const Shape& shape, DType dtype) {
    return dtype == DType::U8 ? input(shape, dtype, 0, 255) : input(shape, dtype, -128, 127);
  }
  Value all(const Shape& shape, DType dtype, int value) {
    return input(shape, dtype, value, value);
  }
  /// Powers of two, so that scaling rounds nothing.
  Value scales(const Shape& shape) {
    return cast(1 << input(shape, DType::I32, 0, 2), DType::F32) / 8;
  }
  static Value real(Value x) { return cast(x, DType::F32); }
  static Value whole(Value x) { return cast(x, DType::I32); }

  /// `narrow` is how many products must have such a left operand, or nibbles.
  void expect_right(int narrow, double tolerance = 0) const {
    TestHost host(3);
    for (const Target& target : targets()) {
      const Graph packed = optimize(graph, target);
      const auto is_narrow = [&](const Node& node) {
        return node.op == Op::Contract && (is_dotted(packed.nodes[node.operands[0]].dtype) ||
                                           (node.immediate & kNibbles) != 0);
      };
      const bool needs_bfloat16 = std::ranges::count(graph.nodes, DType::BF16, &Node::dtype) > 0;
      EXPECT_EQ(std::ranges::count_if(packed.nodes, is_narrow),
                needs_bfloat16 && !target.prefers_bfloat16_dots ? 0 : narrow)
          << packed;
      const Schedule steps = make_schedule(packed);
      EXPECT_TRUE(run_matches(plan_of(steps, {}, {target, 3}, host), make_trace(), host, tolerance))
          << target.isa;
    }
  }
};

TEST_F(Dots, RaggedSizesOfEitherSign) {
  for (const auto [m, k, n] : {std::array{1, 64, 48}, {7, 3, 5}, {29, 130, 67}}) {
    for (const DType left : {DType::U8, DType::I8})
      output(matmul(whole(bytes({m, k}, left)), transpose(whole(bytes({n, k}, DType::I8)))));
  }
  expect_right(6);
}

TEST_F(Dots, ExtremeValuesDoNotSaturateOverSeveralStages) {
  constexpr int kDepth = 7000;
  const Value lowest = whole(all({kDepth, 17}, DType::I8, -128));
  output(matmul(whole(all({9, kDepth}, DType::U8, 255)), lowest));
  output(matmul(whole(all({9, kDepth}, DType::I8, -128)), lowest));
  output(matmul(whole(all({1, kDepth}, DType::U8, 255)), whole(all({kDepth, 17}, DType::I8, 127))));
  expect_right(3);
}

TEST_F(Dots, BatchesAndATransposedLeftOperand) {
  output(
      matmul(transpose(whole(bytes({3, 22, 9}, DType::I8))), whole(bytes({3, 22, 18}, DType::I8))));
  expect_right(1);
}

TEST_F(Dots, WiderIntegersAreSummedAsTheyAre) {
  output(matmul(input({5, 9}, DType::I32, -300, 300), input({9, 4}, DType::I32, -300, 300)));
  expect_right(0);
}

TEST_F(Dots, ZeroPointsAndScalesOfRowsAndColumns) {
  const Value a =
      (real(bytes({11, 37}, DType::I8)) - real(bytes({11, 1}, DType::I8))) * scales({11, 1});
  const Value b =
      (real(bytes({19, 37}, DType::I8)) - real(all({19, 1}, DType::I64, 0))) * scales({19, 1});
  output(matmul(a, transpose(b)));
  expect_right(1);
}

TEST_F(Dots, ScalesAlongTheSumAreNoIntegerProduct) {
  output(matmul(real(input({4, 12}, DType::I8)) * scales({12}), real(input({12, 5}, DType::I8))));
  expect_right(0);
}

TEST_F(Dots, ConvolutionsArePaddedWithTheZeroPoint) {
  struct Layer {
    int channels, groups, outputs, window, stride, padding;
  };
  for (const auto [channels, groups, outputs, window, stride, padding] :
       {Layer{3, 1, 9, 3, 2, 1}, {10, 1, 35, 1, 1, 0}, {16, 4, 8, 3, 1, 2}}) {
    const Value zero = real(parameter({DType::I64, 200}));
    const Value x = (real(bytes({2, channels, 7, 6}, DType::U8)) - zero) * scales({});
    const Value weight = real(bytes({outputs, channels / groups, window, window}, DType::I8)) *
                         scales({outputs, 1, 1, 1});
    const Shape margin(2, padding);
    output(convolve(pad(x, margin, margin, x.like({DType::F32, 0})), weight, Shape(2, stride),
                    {1, 1}));
  }
  expect_right(3);
}

TEST_F(Dots, DepthwiseConvolutionsReadBytes) {
  for (const auto [channels, window, stride] : {std::array{21, 3, 1}, {40, 5, 2}}) {
    const Value zero = real(parameter({DType::I64, 200}));
    const Value x = (real(bytes({2, channels, 9, 8}, DType::U8)) - zero) * scales({});
    const Value weight =
        real(bytes({channels, 1, window, window}, DType::I8)) * scales({channels, 1, 1, 1});
    output(convolve(pad(x, {1, 1}, {1, 1}, x.like({DType::F32, 0})), weight, Shape(2, stride),
                    {1, 1}));
  }
  const Graph packed = optimize(graph, host_target());
  const auto reads_bytes = [&](const Node& node) {
    return node.op == Op::Depthwise && packed.nodes[node.operands[0]].dtype == DType::U8;
  };
  EXPECT_EQ(std::ranges::count_if(packed.nodes, reads_bytes), 2);
  expect_right(0);
}

TEST_F(Dots, OnlySevenBitsAreSummedInPairs) {
  for (const int highest : {127, 128}) {
    for (const int weight : {-128, 127}) {
      const Value x =
          cast(minimum(maximum(input({9, 70}, DType::F32, 126, 300), 0), highest), DType::U8);
      output(matmul(whole(x), whole(all({70, 17}, DType::I8, weight))));
    }
  }
  EXPECT_EQ(std::ranges::count_if(optimize(graph, target_named("avx2")).nodes,
                                  [](const Node& node) {
                                    return node.op == Op::Contract && node.immediate == kPairs;
                                  }),
            2);
  expect_right(4);
}

TEST_F(Dots, NibblesAtTheirExtremes) {
  for (const int activation : {-128, 127}) {
    for (const int weight : {-8, 7}) {
      const Value grouped = real(all({18, 2, 32}, DType::I8, weight)) * scales({18, 2, 1});
      output(matmul(real(all({3, 64}, DType::I8, activation)) * scales({3, 1}),
                    transpose(reshape(grouped, {18, 64}))));
    }
  }
  expect_right(4);
}

TEST_F(Dots, NibblesWithScalesByGroup) {
  for (const auto [m, k, n, group] : {std::array{1, 96, 21, 32}, {13, 3328, 35, 128}}) {
    const Value grouped =
        real(input({n, k / group, group}, DType::I8, -8, 7)) * scales({n, k / group, 1});
    const Value b = transpose(reshape(grouped, {n, k}));
    output(matmul((real(input({m, k}, DType::I8, -128, -100)) - real(input({m, 1}, DType::I8))) *
                      scales({m, 1}),
                  b));
    output(matmul(input({m, k}), b));
  }
  expect_right(4);
}

TEST_F(Dots, PairsOfBfloat16) {
  const auto halves = [&](const Shape& shape) { return real(cast(input(shape), DType::BF16)); };
  output(matmul(halves({9, 37}), transpose(halves({21, 37}))));
  output(convolve(halves({1, 7, 5, 5}), halves({6, 7, 1, 2}), {1, 1}, {1, 1}));
  expect_right(2);
}

TEST_F(Dots, WhatIsAssumedIsCheckedOrLeftAlone) {
  output(matmul(real(input({3, 8}, DType::U8, 0, 9)),
                real(input({8, 5}, DType::I8)) - real(all({5}, DType::I8, 1))));
  const auto checks = [&](bool may_assume) {
    const Graph packed = pack_contractions(graph, host_target(), {.may_assume = may_assume});
    return std::ranges::count(packed.nodes, Op::Check, &Node::op);
  };
  EXPECT_EQ(checks(true), 1);
  EXPECT_EQ(checks(false), 0);
  TestHost host(1);
  const Schedule steps = schedule();
  EXPECT_FALSE(
      Runner(host, test_backend()).run(plan_of(steps, {}, {host_target(), 1}, host), make_trace()));
}

TEST(Dot, CompilesToEachInstructionWhateverTheHostHas) {
  const auto assembly = [](const Target& target, DType factors) {
    loops::Builder builder("dot");
    const int lanes = target.vector_bytes / 4;
    const loops::Reg sums = builder.workspace(sum_type(factors));
    const loops::Reg words = builder.buffer(builder.index(0), word_type(factors));
    builder.store(sums, builder.dot(builder.reload(sums, lanes), builder.load_word(words),
                                    builder.load(builder.advance(words, 2), lanes), factors));
    return jit::listing(std::move(builder).finish(), target.processor).assembly;
  };
  const Target newest = with_dots(target_named("avx512"), true, true);
  EXPECT_THAT(assembly(newest, DType::U8), testing::HasSubstr("vpdpbusd"));
  EXPECT_THAT(assembly(newest, DType::BF16), testing::HasSubstr("vdpbf16ps"));
  EXPECT_THAT(assembly(with_dots(target_named("neon"), true, false), DType::I8),
              testing::HasSubstr("sdot"));
  for (const std::string_view isa : {"sse2", "avx2", "avx512"})
    EXPECT_THAT(assembly(target_named(isa), DType::I16), testing::HasSubstr("pmaddwd"));
}

}  // namespace
}  // namespace wick
