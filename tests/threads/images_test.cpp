// Images that have outlived their compiler, run by several threads at once. ThreadSanitizer sees
// the runtime, and the results speak for the generated code.

#include <gtest/gtest.h>

#include <latch>

#include "../runtime/threads.h"
#include "cpu/backend.h"
#include "cpu/plan/plan.h"
#include "ir/build.h"

namespace wick {
namespace {

constexpr int64_t kRows = 96;
constexpr int64_t kWidth = 128;
constexpr int kRuns = 50;
enum StorageNumber : uint8_t { kInput, kWeight, kCounts, kOutput };

/// Two layers, and a count that is written in place ahead of a check that the input is small.
Graph network() {
  Graph graph;
  const auto input = [&](int storage, const Shape& shape) {
    return graph.add({.op = Op::Input, .shape = shape, .immediate = storage});
  };
  const Value x = input(kInput, {kRows, kWidth});
  const Value weight = input(kWeight, {kWidth, kWidth});
  const Value counts = input(kCounts, {kWidth});
  const Value counted = update(counts, {{2}, {1}, 0}, slice(counts, 0, 0, 2) + 1);
  check(reshape(reduce(Arith::Max, x, {0, 1}), {}) < 100);
  const Value y = matmul(maximum(matmul(x, weight), 0), weight);
  graph.outputs = {{kCounts, counted.id(), true}, {kOutput, y.id()}};
  return graph;
}

/// The back end, the graph and the schedule are all gone when it returns.
Image compile(const Target& target, int threads) {
  Threads team(threads);
  CpuBackend backend(target);
  // A weight that changes needs no recipe.
  const auto program = backend.compile(run_passes(network(), portable_passes()),
                                       {.changing = {true, true, true}}, threads, {});
  const Backend::Planned planned = program->plan({}, threads);
  planned.finish(team);
  return dynamic_cast<const Plan&>(*planned.executable).image;
}

/// Every third request fails its check.
void serve(const Image& image, int threads, const std::vector<float>& weight, float scale) {
  Threads team(threads);
  Context context(team);
  std::vector<float> counts(kWidth);
  int served = 0;
  for (int request = 0; request < kRuns; ++request) {
    const float value = request % 3 == 2 ? 1000 : scale * static_cast<float>(request % 5);
    std::vector<float> x(kRows * kWidth, value);
    std::vector<float> y(x.size(), -1);
    const std::array<const float*, 4> storages = {x.data(), weight.data(), counts.data(), y.data()};
    Buffers buffers;
    buffers.reset(image.interface.buffers);
    for (const Port& port : image.interface.ports)
      buffers.addresses[port.buffer] = const_cast<float*>(storages.at(port.number));
    const bool is_complete = run(image, buffers, context).is_complete;
    ASSERT_EQ(is_complete, value < 100);
    served += is_complete;
    ASSERT_EQ(counts[1], served);
    if (is_complete) {
      ASSERT_EQ(y, std::vector<float>(y.size(), value * kWidth * kWidth));
    }
  }
}

void serve_side_by_side(const Image& first, const Image& second, int threads) {
  const std::vector<float> weight(kWidth * kWidth, 1);
  std::latch start(2);
  const auto begin = [&](const Image& image, float scale) {
    return std::jthread([&, scale] {
      start.arrive_and_wait();
      serve(image, threads, weight, scale);
    });
  };
  const std::array servers = {begin(first, 1), begin(second, 3)};
}

TEST(Image, OutlivesItsCompilerAndRunsOnTwoThreadsAtOnce) {
  for (const int threads : {1, 2}) {
    const Image image = compile(host_target(), threads);
    ASSERT_GT(image.arena_bytes, 0);
    ASSERT_EQ(image.phases.back().jobs.empty(), threads == 1);
    serve_side_by_side(image, image, threads);
  }
}

#if defined(__x86_64__)
TEST(Image, OneProcessMakesThemForSeveralTargets) {
  const auto arguments = [](const Image& image) {
    return image.phases.back().kernels.back()->arguments;
  };
  const Image narrow = compile(target_named("sse2"), 1);
  // This machine need not be able to run it.
  EXPECT_NE(arguments(compile(target_named("avx512"), 1)), arguments(narrow));
  serve_side_by_side(narrow, compile(host_target(), 1), 1);
  EXPECT_THROW(compile(target_named("neon"), 1), std::runtime_error);
}
#endif

}  // namespace
}  // namespace wick
