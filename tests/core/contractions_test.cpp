#include "cpu/passes/pipeline.h"
#include "harness.h"
#include "support/error.h"

namespace wick {
namespace {

TEST(Matmul, RaggedAndWholeTiles) {
  const std::vector<std::array<int, 3>> sizes = {{1, 1, 1},     {1, 64, 100}, {7, 5, 3},
                                                 {33, 40, 1},   {16, 1, 64},  {50, 31, 130},
                                                 {601, 12, 17}, {96, 128, 96}};
  for (const auto [m, k, n] : sizes) {
    Program program;
    program.output(matmul(program.input({m, k}), program.input({k, n})));
    EXPECT_TRUE(program.matches_on_every_target()) << m << 'x' << k << 'x' << n;
  }
}

TEST(Matmul, TransposedOperandsAndResult) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    Program program;
    const Value a = transpose(program.input({20, 45}, dtype));
    const Value b = transpose(program.input({37, 20}, dtype));
    program.output(transpose(matmul(a, b) + program.input({37}, dtype)));
    program.output(matmul(flip(a, 1), transpose(a)));
    EXPECT_TRUE(program.matches_reference());
  }
}

TEST(Matmul, Batches) {
  Program program;
  const Value a = permute(program.input({2, 29, 3, 16}), {0, 2, 1, 3});
  program.output(matmul(a, transpose(a)));
  program.output(matmul(a, broadcast(program.input({16, 21}), {2, 3, 16, 21})));
  program.output(matmul(a, broadcast(program.input({3, 16, 21}), {2, 3, 16, 21})));
  program.output(matmul(a, program.input({2, 3, 16, 1})));
  EXPECT_TRUE(program.matches_reference());
}

TEST(Matmul, OverwritesItsOwnOperands) {
  Program program;
  const Value a = program.input({70, 70});
  const Value b = program.input({70, 70});
  const Value c = program.input({70, 70});
  program.overwrite(a, matmul(a, b));
  program.overwrite(b, b - matmul(transpose(a), b));
  program.overwrite(c, c + matmul(a, a));
  EXPECT_TRUE(program.matches_reference());
}

TEST(Matmul, EpiloguesOfOtherTypes) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    Program program;
    const Value y = matmul(program.input({9, 6}, dtype), program.input({6, 21}, dtype));
    program.output(y > 0);
    program.output(cast(y, DType::I64) + iota(program.graph, 21));
    program.output(cast(y, DType::I8) * transpose(program.input({21, 9}, DType::I8)));
    program.output(y + gather(broadcast(transpose(program.input({4, 21}, dtype)), {9, 21, 4}),
                              {program.input({9, 1}, DType::I64, 0, 3)}));
    EXPECT_TRUE(program.matches_reference());
  }
}

TEST(Matmul, HeadsSplitFromTheColumns) {
  Program program;
  const Value projected = matmul(program.input({18, 24}), program.input({24, 48})) + 1;
  program.output(permute(reshape(projected, {2, 9, 3, 16}), {0, 2, 1, 3}) * 2);
  program.output(sum(projected, {1}));
  EXPECT_TRUE(program.matches_reference());
}

struct Layer {
  const char* name;
  Shape input, weight;
  int stride = 1, dilation = 1, padding = 0;
};

Value convolve_padded(Value x, Value weight, int stride, int dilation, int padding) {
  const auto each = [&](int value) { return Shape(x.rank() - 2, value); };
  return convolve(pad(x, each(padding), each(padding), x.like({x.dtype(), 0})), weight,
                  each(stride), each(dilation));
}

class Convolution : public testing::TestWithParam<Layer>, public Program {
 protected:
  Value apply(Value x) {
    const Layer& layer = GetParam();
    return convolve_padded(x, input(layer.weight), layer.stride, layer.dilation, layer.padding);
  }
};

INSTANTIATE_TEST_SUITE_P(
    Layers, Convolution,
    testing::Values(Layer{"Line", {2, 5, 40}, {7, 5, 3}},
                    Layer{"Padded", {2, 16, 9, 11}, {32, 16, 3, 4}, 1, 1, 1},
                    Layer{"Stem", {1, 3, 30, 30}, {20, 3, 7, 7}, 2, 1, 3},
                    Layer{"Pointwise", {2, 24, 7, 7}, {70, 24, 1, 1}},
                    Layer{"StridedPointwise", {1, 8, 8, 8}, {16, 8, 1, 1}, 2},
                    Layer{"Dilated", {1, 4, 12, 13}, {6, 4, 3, 2}, 1, 2, 2},
                    Layer{"Grouped", {2, 12, 8, 8}, {18, 4, 3, 3}, 1, 1, 1},
                    Layer{"NarrowGroups", {1, 24, 30, 21}, {32, 3, 3, 3}, 1, 1, 1},
                    Layer{"Depthwise", {2, 40, 14, 14}, {40, 1, 3, 3}, 2, 1, 1},
                    Layer{"DepthwiseStrips", {1, 37, 5, 19}, {37, 1, 5, 5}, 1, 1, 2},
                    Layer{"DepthwiseLine", {2, 24, 16}, {24, 1, 7}, 1, 1, 3},
                    Layer{"DepthwiseDilated", {1, 8, 9, 13}, {8, 1, 3, 3}, 2, 2, 2},
                    Layer{"DepthwisePointwise", {2, 6, 4, 4}, {6, 1, 1, 1}},
                    Layer{"DepthMultiplier", {1, 5, 8, 8}, {10, 1, 3, 3}},
                    Layer{"OneOutputAGroup", {1, 6, 8, 8}, {3, 2, 3, 3}},
                    Layer{"OneChannel", {3, 1, 10, 10}, {1, 1, 5, 5}},
                    Layer{"OnePosition", {1, 6, 3, 3}, {9, 6, 3, 3}},
                    Layer{"Volume", {2, 3, 5, 6, 7}, {8, 3, 2, 3, 3}, 2, 1, 1}),
    [](const auto& test) { return test.param.name; });

TEST_P(Convolution, Alone) {
  output(apply(input(GetParam().input)));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Convolution, ChannelsLastWithAnEpilogue) {
  const Shape& shape = GetParam().input;
  const Value x = input(joined(joined({shape[0]}, part(shape, 2)), {shape[1]}));
  const Value y = apply(move_axis(x, -1, 1));
  const Value bias = input(joined({y.size(1)}, Shape(y.rank() - 2, 1)));
  output(move_axis(maximum(y + bias + input(y.shape()), 0), 1, -1));
  EXPECT_TRUE(matches_on_every_target());
}

TEST_P(Convolution, WeightGradient) {
  const Layer& layer = GetParam();
  const auto each = [&](int value) { return Shape(layer.input.size() - 2, value); };
  const Value x = input(layer.input);
  const Value padded = pad(x, each(layer.padding), each(layer.padding), x.like({x.dtype(), 0}));
  output(correlate(padded, input(apply(x).shape()), layer.weight, each(layer.stride),
                   each(layer.dilation)));
  EXPECT_TRUE(matches_on_every_target());
}

TEST(Correlation, LongSumsRunInPartsAndStages) {
  for (const Shape& weight : {Shape{5, 4, 3, 3}, Shape{4, 1, 3, 3}}) {
    Program program;
    program.output(correlate(program.input({4, 4, 42, 302}), program.input({4, weight[0], 40, 300}),
                             weight, {1, 1}, {1, 1}));
    EXPECT_TRUE(program.matches_reference());
  }
}

TEST(Matmul, RightOperandsThatChangeArePackedStageByStage) {
  for (const int depth : {5, 300, 9001}) {
    Program program;
    const Value a = program.input({7, depth});
    const auto changing = [&](const Shape& shape) {
      return copy(program.input(shape) *
                  cast(program.parameter(Literal::real(DType::F64, 2)), DType::F32));
    };
    program.output(matmul(a, changing({depth, 70})));
    program.output(matmul(transpose(program.input({depth, 9})), transpose(changing({37, depth}))));
    program.output(matmul(a, slice(changing({depth, 38}), 1, 1, 19, 2)));
    program.output(matmul(a, program.input({depth, 20})));
    EXPECT_TRUE(program.matches_reference()) << depth;
  }
}

TEST(Matmul, SeveralSpansStagesAndBlocks) {
  for (const auto [m, k, n] :
       std::vector<std::array<int, 3>>{{13, 1641, 410}, {1100, 9, 203}, {1, 900, 400}}) {
    Program program;
    const Value a = program.input({m, k});
    const Value b = program.input({n, k});
    const Value residual = program.input({m, n});
    program.overwrite(residual, residual + matmul(a, transpose(program.input({n, k}))));
    program.output(matmul(a, transpose(b)));
    program.overwrite(b, -b);
    EXPECT_TRUE(program.matches_on_every_target()) << m << 'x' << k << 'x' << n;
  }
}

TEST(Matmul, ATransposedLeftOperandIsCopiedFirst) {
  Program program;
  program.output(matmul(transpose(program.input({2, 30, 144})), program.input({2, 30, 260})) + 1);
  EXPECT_TRUE(program.matches_reference());
}

TEST(Matmul, ScalesOfQuantizedWeightsWaitForTheEpilogue) {
  Program program;
  const Value x = program.input({3, 40});
  const Value weights = cast(program.input({50, 40}, DType::I8), DType::F32);
  program.output(matmul(x, transpose(weights * program.input({50, 1}))));
  for (const Buffer& buffer : program.schedule().buffers)
    EXPECT_TRUE(buffer.elements.hint() < 50 * 40 || buffer.dtype == DType::I8);
  // These change along the sum.
  program.output(matmul(x, transpose(weights * program.input({40}))));
  EXPECT_TRUE(program.matches_reference());
}

TEST(Matmul, NarrowWeightsStayNarrow) {
  for (const DType dtype : {DType::BF16, DType::F16, DType::I8}) {
    Program program;
    program.output(matmul(program.input({3, 40}),
                          cast(transpose(cast(program.input({50, 40}), dtype)), DType::F32)));
    for (const Buffer& buffer : program.schedule().buffers) {
      EXPECT_TRUE(buffer.kind != Buffer::Kind::Kept || buffer.dtype == dtype);
    }
    EXPECT_TRUE(program.matches_reference()) << dtype;
  }
}

/// A residual block, pooling, a concatenation and a classifier. Clamping keeps the sums exact, and
/// f64 keeps Winograd out.
void build_network(Program& program, const Shape& extents) {
  const auto input = [&](const Shape& shape) { return program.input(shape, DType::F64); };
  const Extent channels = extents[1];
  const auto layer = [&](Value x, Extent inputs) {
    const Value y = convolve_padded(x, input({channels, inputs, 3, 3}), 1, 1, 1);
    return minimum(maximum(y * (input({channels, 1, 1}) + 1), 0), 6);
  };
  const Value x = layer(input({extents[0], 3, extents[2], extents[2]}), 3);
  Value y = layer(layer(x, 1), channels) + x;
  const Extent half = extents[2] / 2;
  y = reduce(Arith::Max, windows(y, 2, {half, half}, {2, 2}, {2, 2}, {1, 1}), {4, 5});
  y = reshape(y, {extents[0], channels, half, half});
  y = reshape(sum(concat({y, layer(y, channels)}, 1), {2, 3}), {extents[0], 2 * channels});
  program.output(matmul(y, transpose(input({10, 2 * channels}))));
}

TEST(Network, OneScheduleServesOtherExtents) {
  const Words first = {2, 24, 14};
  ShapeTape tape;
  Program program;
  Schedule schedule;
  {
    const ShapeTape::Recording recording(tape);
    build_network(program, tape.abstract(first, first));
    schedule = program.schedule();
  }
  for (const Words& extents : {first, Words{5, 24, 14}, Words{3, 24, 18}}) {
    const std::optional<Words> replay = tape.replay(extents);
    ASSERT_TRUE(replay) << join(extents);
    EXPECT_TRUE(program.replayed(*replay).matches_reference(schedule, *replay)) << join(extents);
  }
}

}  // namespace
}  // namespace wick
