#include "device/program_cache.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "device/metrics.h"
#include "harness.h"
#include "ir/build.h"
#include "lower/call.h"

namespace {
thread_local int64_t allocations = 0;
}

// These count for the whole test program.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new(size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { operator delete(block); }

namespace wick {
namespace {

constexpr int64_t kWidth = 64;

/// It has a packed weight, a temporary and, for many rows, parallel kernels.
const Operator kTwoLayers{"two_layers", [](Call& call) -> Results {
                            const auto weight = call.get<Value>(1);
                            return {matmul(matmul(call.get<Value>(0), weight), weight)};
                          }};

class TeamOfOne final : public Host {
 public:
  int threads() const override { return 2; }
  void run_team(int, const Work& work) override { work(0); }
  std::vector<Memory> call_library(const Instruction&, const std::function<void*(int)>&) override {
    return {};
  }
};

std::shared_ptr<Storage> zeros(int64_t rows) {
  auto storage = std::make_shared<Storage>(rows * kWidth * 4);
  std::memset(storage->memory().get(), 0, storage->bytes());
  return storage;
}

class ProgramCacheTest : public testing::Test {
 protected:
  DeviceTrace trace_for(int64_t rows) const {
    DeviceTrace trace;
    for (const auto& storage : {zeros(rows), weight_, std::make_shared<Storage>(rows * kWidth * 4)})
      trace.add_slot(storage, DType::F32);
    trace.begin(kTwoLayers, true, DType::F32, 2, 1);
    for (const int slot : {0, 1, 2})
      trace.tensor(slot, Words{slot == 1 ? kWidth : rows, kWidth}, Words{kWidth, 1}, 0, slot == 2);
    return trace;
  }

  /// The program of the last of that many requests.
  const Schedule* program_for(int64_t rows, int requests = 1, bool may_specialise = true) {
    const DeviceTrace trace = trace_for(rows);
    while (--requests > 0) cache_.plan_for(trace, {may_specialise});
    return dynamic_cast<const Plan&>(*cache_.plan_for(trace, {may_specialise}).plan).schedule;
  }

  static constexpr int kOften = 2 * ProgramCache::kRecurrences;

  TeamOfOne host_;
  Runner runner_{host_, test_backend()};
  ProgramCache cache_{runner_};
  std::shared_ptr<Storage> weight_ = zeros(kWidth);
};

TEST_F(ProgramCacheTest, ACachedProgramAllocatesOnlyItsOutput) {
  const auto allocations_of_a_run = [&] {
    const DeviceTrace trace = trace_for(960);
    const int64_t before = allocations;
    const auto& plan = dynamic_cast<const Plan&>(*cache_.plan_for(trace, {true}).plan);
    const bool has_run = runner_.run(plan, trace);
    const int64_t made = allocations - before;
    EXPECT_TRUE(has_run && !plan.image.phases[0].jobs.empty() && !plan.recipes.empty());
    return made;
  };
  EXPECT_GT(allocations_of_a_run(), 1);
  allocations_of_a_run();
  EXPECT_EQ(allocations_of_a_run(), 1);
}

TEST_F(ProgramCacheTest, OnlyAFarShapeThatRecursGetsAProgramOfItsOwn) {
  const Schedule* first = program_for(96);
  EXPECT_EQ(program_for(192, kOften), first);
  EXPECT_EQ(program_for(960, 3), first);
  const Schedule* own = program_for(960, kOften);
  EXPECT_NE(own, first);
  EXPECT_EQ(program_for(1440, kOften), own);
  EXPECT_EQ(program_for(96, kOften), first);
}

TEST_F(ProgramCacheTest, WithoutSpecialisingARepeatKeepsItsProgram) {
  const Schedule* first = program_for(96);
  EXPECT_EQ(program_for(960, kOften, false), first);
}

TEST_F(ProgramCacheTest, AMoreGeneralProgramDisplacesNone) {
  const Schedule* square = program_for(kWidth);
  for (int64_t rows = 66; rows < 200; rows += 2) EXPECT_NE(program_for(rows), square);
  const int64_t plans = metrics().plans;
  EXPECT_EQ(program_for(kWidth), square);
  EXPECT_EQ(metrics().plans, plans);
}

}  // namespace
}  // namespace wick
