#include "runtime/jobs.h"

#include <cstring>
#include <numeric>

#include "harness.h"

namespace wick {
namespace {

constexpr int kThreads = 8;

/// Branches that are large enough for jobs of their own, and to lend and reuse memory.
Program random_branches(std::mt19937& random) {
  Program program;
  const Values inputs = {program.input({160, 160}), program.input({160, 160})};
  Values values = inputs;
  const auto any = [&] { return values[random() % values.size()]; };
  for (int step = 0; step < 14; ++step) {
    const Value a = any();
    const Value b = any();
    const std::array choices = {matmul(a, b) / 160, a + sum(b, {0}) / 160, copy(transpose(a)) - b,
                                a * copy(slice(b, 0, 3, 1) + 1)};
    values.push_back(choices[random() % choices.size()]);
  }
  program.output(any() + 1);
  program.output(values.back() + 1);
  program.overwrite(inputs[random() % 2], any() + 1);
  return program;
}

/// On one thread, with each job as early as it says that it may be.
Plan hastiest_order(Plan plan) {
  for (Phase& phase : plan.image.phases) {
    std::vector<int> left(phase.jobs.size());
    std::iota(left.begin(), left.end(), 0);
    const auto kernels = std::exchange(phase.kernels, {});
    while (!left.empty()) {
      const auto ready = std::find_if(left.rbegin(), left.rend(),
                                      [&](int job) { return phase.jobs[job].after <= left[0]; });
      const Job& job = phase.jobs[*ready];
      phase.kernels.insert(phase.kernels.end(), kernels.begin() + job.first_kernel,
                           kernels.begin() + job.end_kernel);
      left.erase(std::next(ready).base());
    }
    phase.jobs.clear();
  }
  return plan;
}

std::vector<std::string> contents_after(const Program& program, const Plan& plan, int threads) {
  TestHost host(threads);
  const DeviceTrace trace = program.make_trace();
  EXPECT_TRUE(Runner(host, test_backend()).run(plan, trace));
  std::vector<std::string> contents;
  for (const auto& storage : trace.storages())
    contents.emplace_back(static_cast<const char*>(storage->memory().get()), storage->bytes());
  return contents;
}

TEST(Jobs, AnyOrderThatTheyAllowGivesTheSameBits) {
  std::mt19937 random;
  TestHost host(2);
  int reordered = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const Program program = random_branches(random);
    const Schedule schedule = program.schedule();
    const Plan plan = plan_of(schedule, {}, {host_target(), kThreads}, host);
    const Plan hasty = hastiest_order(plan);
    reordered += hasty.image.phases[0].kernels != plan.image.phases[0].kernels;
    const std::vector<std::string> want = contents_after(program, plan, 1);
    EXPECT_TRUE(contents_after(program, hasty, 1) == want) << schedule;
    EXPECT_TRUE(contents_after(program, plan, kThreads) == want) << schedule;
  }
  EXPECT_GT(reordered, 10);
}

Phase phase_of(const std::vector<std::pair<int, double>>& threads_and_cycles,
               const std::vector<int>& after) {
  Phase phase;
  for (const auto& [threads, cycles] : threads_and_cycles) {
    phase.kernels.push_back(std::make_shared<KernelCall>(
        KernelCall{.threads = threads, .cycles = cycles, .longest_share = cycles / threads}));
  }
  plan_jobs(phase, after, kThreads);
  return phase;
}

TEST(Jobs, IndependentOnesTakeOtherThreadsAndNeedNoBarrier) {
  const Phase phase = phase_of({{4, 4e6}, {4, 4e6}, {8, 8e6}}, {0, 0, 2});
  EXPECT_EQ(phase.jobs[1].first_thread, 4);
  const Forecast total = forecast({.phases = {phase}}, kThreads);
  EXPECT_EQ(total.work, 16e6);
  EXPECT_EQ(total.critical_path, 2e6);
  EXPECT_EQ(total.barriers, 2);
  EXPECT_NEAR(total.efficiency(kThreads), 1, 0.01);
}

TEST(Jobs, SmallKernelsWakeNoThread) {
  EXPECT_TRUE(phase_of({{1, 500}, {1, 500}, {1, 5000}, {1, 5000}}, {0, 0, 0, 0}).jobs.empty());
  EXPECT_TRUE(phase_of({{1, 1e6}, {1, 1e6}}, {0, 1}).jobs.empty());
  EXPECT_EQ(phase_of({{1, 1e6}, {1, 1e6}}, {0, 0}).jobs.size(), 2);
}

TEST(Jobs, AStepTakesOnlyTheThreadsThatPay) {
  TestHost host(1);
  std::vector<int> threads;
  for (const int64_t length : {1 << 8, 1 << 16, 1 << 24}) {
    Program program;
    program.output(program.graph.add({.op = Op::Input, .shape = {length}, .immediate = 9}) * 3);
    const Schedule schedule = program.schedule();
    threads.push_back(
        plan_of(schedule, {}, {host_target(), 64}, host).image.phases[0].kernels[0]->threads);
  }
  EXPECT_TRUE(threads[0] == 1 && threads[1] > 1 && threads[1] < 64 && threads[2] == 64);
}

TEST(Jobs, ManyCoresPackAMatrixAlikeForAnyRows) {
  Target target = target_named("avx512");
  target.cores = 16;
  const auto recipe_for = [&](int64_t rows) {
    Program program;
    const Value x = program.input({rows, 64});
    program.output(matmul(x, transpose(program.input({768, 64}))));
    TestHost host(1);
    const Schedule schedule = program.schedule(target);
    return plan_of(schedule, {}, {target, 16}, host).recipes.at(0)->identity;
  };
  EXPECT_EQ(recipe_for(1), recipe_for(512));
}

TEST(Jobs, ManyCoresShareALongSumWithFewResults) {
  Program program;
  const Value a = program.input({2, 3, 4096}, DType::F32, -1, 1);
  program.output(matmul(a, program.input({2, 4096, 5}, DType::F32, -1, 1)));
  EXPECT_TRUE(program.matches_on_every_target());
  Target target = host_target();
  target.cores = 16;
  TestHost host(1);
  const Schedule schedule = program.schedule(target);
  EXPECT_GE(plan_of(schedule, {}, {target, 16}, host).image.phases[0].kernels[0]->tasks, 16);
}

}  // namespace
}  // namespace wick
