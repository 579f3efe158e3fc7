#include <algorithm>

#include "harness.h"
#include "support/error.h"

namespace wick {
namespace {

Target with_bands(int bands) {
  Target target = host_target();
  target.overrides.bands = bands;
  return target;
}

/// The members of the largest group.
int most_members(const Schedule& schedule) {
  int most = 0;
  for (const Step& step : schedule.steps) {
    if (const auto* group = std::get_if<Group>(&step)) most = std::max(most, count(group->members));
  }
  return most;
}

class Groups : public testing::Test, public Program {
 protected:
  Value layer(Value x, Extent outputs, int taps = 1, int stride = 1, bool is_depthwise = false) {
    const Shape sides(2, taps / 2);
    const Value weight =
        input({outputs, is_depthwise ? 1 : x.size(1), taps, taps}, DType::F32, -1, 1);
    x = convolve(pad(x, sides, sides, x.like({DType::F32, 0})), weight, {stride, stride}, {1, 1});
    return minimum(maximum(x, 0), 6);
  }

  Value inverted_residual(Value x, Extent wide) {
    return x + layer(layer(layer(x, wide), wide, 3, 1, true), x.size(1));
  }

  void expect_group_of(int members, double tolerance = 0) {
    for (const int bands : {1, 3, 16, 1000}) {
      const Schedule steps = schedule(with_bands(bands));
      EXPECT_GE(most_members(steps), members) << text(steps);
      EXPECT_TRUE(matches_reference(steps, {}, tolerance)) << bands << " bands";
    }
  }
};

TEST_F(Groups, RepeatTheRowsThatWindowsShare) {
  const Value x = layer(input({2, 5, 13, 11}), 9);
  output(layer(inverted_residual(x, 20), 9, 5, 2, true));
  expect_group_of(8);
}

TEST_F(Groups, TakeANormWithTheProductsThatItFeeds) {
  const Value x = input({37, 24});
  const Value centred = x - reduce(Arith::Max, x, {1});
  output(x + matmul(maximum(matmul(centred, input({24, 70})), 0), input({70, 24})));
  expect_group_of(3);
}

TEST_F(Groups, TakeSqueezeAndExcitationImageByImage) {
  const Value x = layer(layer(input({3, 8, 12, 12}), 16), 16, 3, 1, true);
  output(layer(x * layer(sum(x, {2, 3}), 16), 8));
  expect_group_of(6);
}

TEST_F(Groups, CutWinogradsConvolutionsBetweenImages) {
  const Value x = layer(input({3, 32, 16, 16}) * 0x1p-8, 32, 3);
  output(layer(x * 0x1p-3, 32, 3));
  expect_group_of(4, 1e-5);
}

TEST_F(Groups, KeepPositionsAndGathersWhole) {
  const Value table = stored_copy(input({9, 20}) + cast(coordinate(graph, {9, 20}, 0), DType::F32));
  const Value rows = input({15, 1}, DType::I64, 0, 8);
  const Value taken = gather(view(table, {{15, 20, 9}, {0, 1, 20}, 0}), {rows});
  output(matmul(taken, input({20, 6})));
  expect_group_of(3);
}

TEST_F(Groups, DoNotOverwriteWhatAnotherBandReads) {
  const Value x = input({24, 16});
  overwrite(x, matmul(stored_copy(flip(x, 0) * 2), input({16, 16})));
  EXPECT_TRUE(matches_reference(schedule(with_bands(4)), {}));
}

TEST_F(Groups, ServeOtherExtents) {
  ShapeTape tape;
  Schedule steps;
  {
    const ShapeTape::Recording recording(tape);
    const Shape sizes = tape.abstract({2, 14, 19}, {2, 14, 19});
    output(inverted_residual(input({sizes[0], 8, sizes[1], sizes[2]}), 24));
    steps = schedule(with_bands(4));
  }
  EXPECT_GE(most_members(steps), 5);
  for (const Words& extents : {Words{3, 9, 12}, Words{2, 40, 7}}) {
    const Words replay = tape.replay(extents).value();
    EXPECT_TRUE(replayed(replay).matches_reference(steps, replay));
  }
}

TEST_F(Groups, AreFormedOnlyWhereTheCacheIsTooSmall) {
  output(inverted_residual(input({4, 16, 56, 56}), 96));
  Target target = target_named("avx512");
  target.cores = 2;
  EXPECT_GE(most_members(schedule(target)), 5);
  target.l2_bytes = int64_t{64} << 20;
  EXPECT_EQ(most_members(schedule(target)), 0);
}

TEST(Overrides, AreReadFromAList) {
  const Overrides read = parse_overrides("rows=5,bands=0");
  EXPECT_EQ(read.rows, 5);
  EXPECT_EQ(read.bands, 0);
  EXPECT_FALSE(read.vectors);
  for (const char* wrong : {"rows", "rows=", "rows=-1", "rows=2x", "columns=2", "rows=99999999999"})
    EXPECT_THROW(parse_overrides(wrong), Error) << wrong;
}

}  // namespace
}  // namespace wick
