#include <algorithm>

#include "cpu/model/tiles.h"
#include "cpu/passes/pipeline.h"
#include "harness.h"

namespace wick {
namespace {

struct Case {
  const char* name;
  Shape input;
  int outputs;
  int tile;  // That AVX-512 chooses.
  Shape window = Shape(input.size() - 2, 3);
  Shape stride = Shape(window.size(), 1);
};

class Winograd : public testing::TestWithParam<Case>, public Program {
 protected:
  int space() const { return count(GetParam().input) - 2; }
  Shape ones() const { return Shape(space(), 1); }
  Shape weight_shape() const {
    return joined({GetParam().outputs, GetParam().input[1]}, GetParam().window);
  }
  Value padded(Value x) const { return pad(x, ones(), ones(), x.like({DType::F32, 0})); }

  void convolve_with(Value weight) {
    const Value y =
        convolve(padded(input(GetParam().input) * 0x1p-8), weight, GetParam().stride, ones());
    output(padded(maximum(y + input(joined({GetParam().outputs}, ones())), 0)));
  }

  Node chosen(Op op) const {
    for (const Node& node : pack_contractions(graph, target_named("avx512")).nodes) {
      if (node.op == op) return node;
    }
    return {};
  }
};

class WinogradGradient : public Winograd {};
class WinogradOnPlainWeights : public Winograd {};

const auto kName = [](const auto& test) { return test.param.name; };

INSTANTIATE_TEST_SUITE_P(Tiles, Winograd,
                         testing::Values(Case{"Whole", {1, 32, 16, 16}, 32, 4},
                                         Case{"Ragged", {3, 45, 15, 18}, 70, 4},
                                         Case{"TinyMaps", {24, 60, 2, 2}, 48, 2},
                                         Case{"Strips", {3, 64, 2, 39}, 64, 2},
                                         Case{"Volume", {1, 16, 3, 8, 12}, 32, 4}),
                         kName);

INSTANTIATE_TEST_SUITE_P(Windows, Winograd,
                         testing::Values(Case{"FiveByFive", {2, 45, 15, 17}, 70, 2, {5, 5}},
                                         Case{"ThreeBySeven", {1, 64, 16, 21}, 48, 2, {3, 7}},
                                         Case{"Row", {2, 150, 9, 21}, 140, 2, {1, 7}},
                                         Case{"ShortRow", {1, 100, 2, 103}, 96, 6, {1, 3}},
                                         Case{"Column", {1, 96, 25, 9}, 96, 4, {5, 1}},
                                         Case{"EvenTaps", {1, 64, 14, 14}, 64, 3, {4, 4}},
                                         Case{"Volume", {1, 16, 3, 12, 13}, 48, 2, {2, 5, 5}}),
                         kName);

INSTANTIATE_TEST_SUITE_P(Strides, Winograd,
                         testing::Values(Case{"Planes", {2, 4, 38, 45}, 128, 2, {11, 11}, {4, 4}},
                                         Case{
                                             "FiveByFive", {2, 20, 25, 26}, 48, 4, {5, 5}, {2, 2}}),
                         kName);

TEST_P(Winograd, AgreesWithTheDirectSum) {
  convolve_with(input(weight_shape()) * 0.5);
  EXPECT_EQ(chosen(Op::Winograd).immediate, GetParam().tile);
  EXPECT_TRUE(matches_on_every_target(1e-5));
}

// The sums are of small multiples of 2⁻⁸, so only the direct way gives them exactly.
TEST_P(Winograd, SumsDirectlyWithWeightsOfOneSign) {
  convolve_with(input(weight_shape(), DType::F32, 0, 3));
  EXPECT_EQ(chosen(Op::Winograd).immediate, GetParam().tile);
  EXPECT_TRUE(matches_reference());
}

TEST(WinogradIsNotUsed, ForSequencesOrIfTheConvolutionIsDirect) {
  const auto uses_it = [](const Shape& input, const Shape& window, int64_t immediate = 0) {
    Program program;
    const Shape ones(window.size(), 1);
    const Value y = convolve(program.input(joined({1, 64}, input)),
                             program.input(joined({64, 64}, window)), ones, ones);
    program.graph.nodes[y.id()].immediate = immediate;
    program.output(y);
    return std::ranges::count(pack_contractions(program.graph, target_named("avx2")).nodes,
                              Op::Winograd, &Node::op) > 0;
  };
  EXPECT_TRUE(uses_it({2, 400}, {1, 5}));
  EXPECT_FALSE(uses_it({2, 400}, {1, 5}, kDirect));
  EXPECT_FALSE(uses_it({800}, {5}));
  EXPECT_FALSE(uses_it({1, 800}, {1, 5}));
  EXPECT_FALSE(uses_it({800, 1}, {5, 1}));
}

INSTANTIATE_TEST_SUITE_P(Tiles, WinogradOnPlainWeights,
                         testing::Values(Case{"Chunks", {1, 150, 7, 12}, 70, 4},
                                         Case{"TinyMaps", {9, 64, 2, 2}, 64, 2}),
                         kName);

TEST_P(WinogradOnPlainWeights, EvenTransposedAndReversed) {
  const Shape shape = weight_shape();
  const Value weight = input(shape);
  const Value other = input({shape[1], shape[0], 3, 3});
  convolve_with(weight);
  convolve_with(flip(flip(transpose(other, 0, 1), 2), 3));
  for (const Value changing : {weight, other}) overwrite(changing, -changing);
  EXPECT_EQ(chosen(Op::Winograd).immediate, GetParam().tile);
  for (const Buffer& buffer : schedule().buffers)
    EXPECT_LE(buffer.elements.hint(), numel(shape).hint());
  EXPECT_TRUE(matches_on_every_target(1e-5));
}

TEST(WinogradWeights, KeptTapsArePackedAndTransformedInTheKernel) {
  Program program;
  const Value weight = program.input({250, 260, 3, 3});
  program.output(convolve(program.input({1, 260, 9, 10}) * 0x1p-8, weight, {1, 1}, {1, 1}));
  const Graph packed = pack_contractions(program.graph, target_named("avx512"));
  const auto found = std::ranges::find(packed.nodes, Op::Winograd, &Node::op);
  ASSERT_NE(found, packed.nodes.end());
  EXPECT_EQ(hints_of(packed.nodes[found->operands[1]].shape), (Words{8, 260, 3, 3, 32}));
  EXPECT_TRUE(program.matches_on_every_target(1e-5));
}

TEST_P(WinogradOnPlainWeights, SumsDirectlyIfATapIsZeroThroughout) {
  const Value weight = input(weight_shape());
  convolve_with(weight);
  overwrite(weight, -weight);
  const DeviceTrace trace = make_trace();
  auto* taps = static_cast<float*>(trace.storage(0).memory().get());
  for (int64_t at = 5; at < weight.numel().hint(); at += 9) taps[at] = 0;
  TestHost host(2);
  const Schedule steps = schedule();
  EXPECT_TRUE(run_matches(plan_of(steps, {}, {host_target(), 2}, host), trace, host));
}

TEST(WinogradWeights, LargeOnesAreNotKeptTransformed) {
  for (const std::string_view isa : {"avx2", "avx512"}) {
    for (const int64_t images : {1, 16}) {
      const kernels::WinogradChoice choice =
          kernels::choose_winograd({images, 14, 14, 256, 256}, true, true, target_named(isa));
      EXPECT_EQ(choice.side, 4);
      EXPECT_TRUE(choice.transforms_in_kernel) << isa << ' ' << images;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tiles, WinogradGradient,
                         testing::Values(Case{"Ragged", {3, 53, 15, 18}, 70, 4},
                                         Case{"PartsAndStages", {5, 24, 30, 33}, 32, 4},
                                         Case{"TinyMaps", {40, 64, 2, 2}, 48, 2},
                                         Case{"Volume", {1, 16, 3, 8, 12}, 32, 4}),
                         kName);

TEST_P(WinogradGradient, AgreesWithTheDirectSum) {
  Shape result = GetParam().input;
  result[1] = GetParam().outputs;
  output(correlate(padded(input(GetParam().input) * 0x1p-10), input(result), weight_shape(), ones(),
                   ones()));
  EXPECT_EQ(chosen(Op::WinogradGradient).immediate, GetParam().tile);
  EXPECT_TRUE(matches_on_every_target(1e-5));
}

}  // namespace
}  // namespace wick
