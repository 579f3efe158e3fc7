// Builds a graph with its storages, runs it through the whole compiler, and compares the outcome
// with the reference.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "../runtime/threads.h"
#include "cpu/plan/plan.h"
#include "device/runner.h"
#include "ir/build.h"
#include "reference.h"

namespace wick {

class TestHost : public Host {
 public:
  explicit TestHost(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }
  void run_team(int threads, const Work& work) override { run_on_new_threads(threads, work); }
  std::vector<Memory> call_library(const Instruction& instruction,
                                   const std::function<void*(int)>& address_of) override;

 private:
  int threads_;
};

/// The host's. All tests share it, and so compile each kernel once.
Backend& test_backend();

/// Whatever the machine's target, the code is for this processor, so that it can run here.
Plan plan_of(const Schedule& schedule, const Words& replay, const kernels::Machine& machine,
             Team& team);

class Program {
 public:
  Graph graph;

  /// Small whole numbers, so that sums are exact in any order.
  Value input(const Shape& shape, DType dtype = DType::F32, int lowest = -4, int highest = 4);
  Value input(const Shape& shape, Elements elements);
  Value parameter(Literal value);
  /// The host's one library call, which reverses a storage in place or into a new one.
  Value reversed_by_library(Value x, bool in_place, bool may_fail = false);
  void output(Value x);
  void overwrite(Value input, Value x);

  /// The program at the extents of a replay. Inputs repeat to fill their storages.
  Program replayed(const Words& replay) const;

  Schedule schedule(const Target& target = host_target()) const;
  /// Runs on 1, 2 and 5 threads. Floats may differ by `tolerance` * (1 + the expected magnitude).
  /// If WICK_TARGET is the path of a PJRT plug-in, this and the next run on that instead. If
  /// WICK_RUN is a command for wick-run, they export the program for WICK_RUN_ISA, and have that
  /// run it.
  testing::AssertionResult matches_reference(double tolerance = 0) const;
  /// With the plans of each instruction set, whose vectors LLVM splits or joins for this host, cut
  /// for 64 threads.
  testing::AssertionResult matches_on_every_target(double tolerance = 0) const;
  /// As `matches_reference`, for a schedule that came from a graph of other extents.
  testing::AssertionResult matches_reference(const Schedule& schedule, const Words& replay,
                                             double tolerance = 0) const;

  /// Fresh storages that hold the inputs.
  DeviceTrace make_trace() const;
  /// Whether one run of the plan does to the trace's storages what the reference does.
  testing::AssertionResult run_matches(const Plan& plan, const DeviceTrace& trace, Host& host,
                                       double tolerance = 0) const;

 private:
  struct Declared {
    DType dtype;
    Extent length;
  };
  struct Reversal {
    int source, result;
  };

  int declare(DType dtype, const Shape& shape);
  testing::AssertionResult matches_on_accelerator(double tolerance) const;
  testing::AssertionResult matches_when_exported(double tolerance) const;
  testing::AssertionResult run_gives(const Executable& plan, const DeviceTrace& trace, Host& host,
                                     const std::optional<Contents>& expected,
                                     double tolerance) const;

  std::vector<Declared> storages_;
  std::vector<Reversal> reversals_;
  Contents inputs_;
  Elements parameters_;
  std::mt19937 random_;
};

inline constexpr std::array<std::string_view, 4> kEveryIsa = {"sse2", "avx2", "avx512", "neon"};

/// Reverses the order along an axis, as a view.
Value flip(Value x, int axis);

}  // namespace wick
