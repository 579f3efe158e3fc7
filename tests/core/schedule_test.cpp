// What fuses, and what is computed in place. Other tests check that the results are right.

#include <set>

#include "harness.h"

namespace wick {
namespace {

class Scheduling : public testing::TestWithParam<std::string_view>, public Program {
 protected:
  Schedule schedule() const { return Program::schedule(target_named(GetParam())); }

  void expect_steps(int steps, int temporaries) const {
    const Schedule result = schedule();
    std::set<int> used;
    for (const Step& step : result.steps) {
      for (const Use& use : uses_of(step)) {
        const Buffer& buffer = result.buffers[use.buffer];
        if (buffer.kind == Buffer::Kind::Computed && buffer.storage < 0) used.insert(use.buffer);
      }
    }
    EXPECT_EQ(count(result.steps), steps) << result;
    EXPECT_EQ(count(used), temporaries) << result;
  }

  Value image(Extent channels) { return move_axis(input({2, 10, 10, channels}), -1, 1); }

  Value conv_norm(Value x, Extent window) {
    const auto per_channel = [&] { return input({32, 1, 1}); };
    const Value y = convolve(x, input({32, x.size(1), window, window}), {1, 1}, {1, 1});
    return (y - per_channel()) * (per_channel() / sqrt(per_channel() + 1e-5)) + per_channel();
  }
};

INSTANTIATE_TEST_SUITE_P(Targets, Scheduling, testing::ValuesIn(kEveryIsa),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(Scheduling, ConvolutionNormAndReluAreOneNest) {
  output(move_axis(maximum(conv_norm(image(16), 3), 0), 1, -1));
  expect_steps(1, 0);
  // The norm's scale, the weights unless the kernel reads them as they are, and for Winograd
  // whether they suit it.
  const Schedule result = schedule();
  const Contraction product = std::get<Nest>(result.steps[0]).contraction.value();
  EXPECT_EQ(count(result.recipes), 1 + (product.panel_width != 0) + (product.op == Op::Winograd));
}

TEST_P(Scheduling, AResidualJoinsTheEpilogue) {
  const Value x = maximum(conv_norm(image(16), 1), 0);
  output(move_axis(maximum(conv_norm(x, 1) + x, 0), 1, -1));
  expect_steps(2, 1);
}

TEST_P(Scheduling, AConvolutionWritesIntoTheNextOnesPadding) {
  const Value x = maximum(conv_norm(image(16), 3), 0);
  output(move_axis(conv_norm(pad(x, {1, 1}, {1, 1}, x.like({DType::F32, 0})), 3), 1, -1));
  // One nest fills the top and bottom borders, and one the sides.
  expect_steps(4, 1);
}

TEST_P(Scheduling, ProducersWriteIntoAConcatenation) {
  const Value x = input({8, 16});
  output(concat({matmul(x, input({16, 32})), matmul(x, input({16, 48}))}, 1));
  expect_steps(2, 0);
}

TEST_P(Scheduling, ALayerNormIsOneNest) {
  const Value x = input({4, 9, 64}) + input({4, 9, 64});
  const Value centred = x - mean(x, {-1});
  output(centred / sqrt(mean(centred * centred, {-1}) + 1e-5) * input({64}) + input({64}));
  expect_steps(1, 0);
}

TEST_P(Scheduling, ASoftmaxIsOneNest) {
  const Value x = input({36, 64});
  const Value weights = exp(x - reduce(Arith::Max, x, {-1}));
  output(weights / sum(weights, {-1}));
  expect_steps(1, 0);
}

TEST_P(Scheduling, AnOptimizerStepIsOneNestInPlace) {
  const Value weight = input({100});
  const Value momentum = input({100});
  const Value next = momentum * 0.9 + input({100});
  overwrite(momentum, next);
  overwrite(weight, weight - next * 0.1);
  expect_steps(1, 0);
}

TEST_P(Scheduling, UpdatesOfAStorageCopyNothing) {
  const Value cache = input({50, 8});
  const Value once = update(cache, {{8}, {1}, 16}, input({8}));
  overwrite(cache, update(once, {{8}, {1}, 40}, input({8})));
  expect_steps(2, 0);
}

TEST_P(Scheduling, AnUpdateCopiesWhatALaterReaderNeeds) {
  const Value x = input({50});
  const Value changed = update(x, {{8}, {1}, 16}, input({8}));
  overwrite(x, changed);
  output(flip(changed, 0) + x);
  expect_steps(4, 1);
}

TEST_P(Scheduling, AStorageIsOverwrittenAfterTheCheck) {
  const Value x = input({100});
  check(x < 3);
  overwrite(x, x + 1);
  expect_steps(3, 1);
  EXPECT_TRUE(std::holds_alternative<Check>(schedule().steps[1]));
}

TEST_P(Scheduling, ASmallWriteBeforeACheckSavesOnlyWhatItOverwrites) {
  const Value table = input({500, 8});
  const Value written = update(table, {{8}, {1}, 16}, input({8}));
  check(slice(written, 0, 2, 1) < 3);
  overwrite(table, written);
  const Schedule result = schedule();
  ASSERT_TRUE(std::holds_alternative<Save>(result.steps[0])) << result;
  for (const Step& step : result.steps) {
    const auto* nest = std::get_if<Nest>(&step);
    EXPECT_TRUE(nest == nullptr || numel(nest->domain) <= 8) << result;
  }
}

TEST_P(Scheduling, AWriteAfterTheLastCheckSavesNothing) {
  const Value table = input({500, 8});
  check(input({}) < 3);
  overwrite(table, update(table, {{8}, {1}, 16}, input({8})));
  for (const Step& step : schedule().steps) EXPECT_FALSE(std::holds_alternative<Save>(step));
}

TEST_P(Scheduling, RowsThatFollowFromEachOtherAreWrittenInPlace) {
  const Value rows = input({50, 8});
  Value written = rows;
  for (int64_t t = 1; t < 4; ++t)
    written = update(written, {{1, 8}, {0, 1}, 8 * t}, tanh(slice(written, 0, t - 1, 1)));
  overwrite(rows, written);
  output(slice(rows, 0, 2, 1) + slice(written, 0, 3, 1));
  for (const Step& step : schedule().steps) EXPECT_EQ(numel(std::get<Nest>(step).domain), 8);
}

}  // namespace
}  // namespace wick
