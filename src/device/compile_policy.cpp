// Compiling is an investment. One run seldom repays it, so the question is how many will follow.

#include "device/compile_policy.h"

#include <algorithm>
#include <unordered_set>

namespace wick {
namespace {

// Passes and planning take this for each operator, and LLVM this for each that is in new company.
constexpr double kSecondsPerOperator = 40e-6;
constexpr double kSecondsPerNewOperator = 3e-3;
// Runs of this many operators that are alike will probably share their kernels.
constexpr int kCompany = 8;

// What has come again, and what has the products of a model, is expected to go on this many times
// as long. A larger number gives a loop its speed sooner, and costs more where there is no loop.
constexpr double kExpectedRepeats = 200;
// A pause that users accept, for a trace that has come again and for a new one.
constexpr double kAffordableSeconds = 1;
constexpr double kUnnoticedSeconds = 0.1;
// A new trace with less work than this loses nothing by waiting until it comes again.
constexpr double kTrivialSeconds = 1e-3;
// Compiling for this share of one run is repaid by that run, or nearly.
constexpr double kRepaidShare = 0.25;
// After this many new traces that did not come again, the next is not expected to either.
constexpr int kMostOpenBets = 3;

// LLVM's time for an average kernel. A pause for a few passes for noise.
constexpr double kSecondsPerKernel = 6e-3;
constexpr double kShortestDeferral = 20e-3;
// Beside a compile, and with cold caches of their own, the framework's kernels are this much
// slower.
constexpr double kSlowdownMeanwhile = 2;

constexpr size_t kMostRemembered = 4096;

}  // namespace

double seconds_to_compile(const Trace& trace) {
  const Words operators = trace.operators();
  std::unordered_set<size_t> companies;
  Words company;
  for (int end = 1; end <= count(operators); ++end) {
    company.assign(operators.begin() + std::max(end - kCompany, 0), operators.begin() + end);
    companies.insert(WordsHash()(company));
  }
  return kSecondsPerOperator * count(operators) + kSecondsPerNewOperator * count(companies);
}

double seconds_to_compile_kernels(int kernels) { return kSecondsPerKernel * kernels; }

bool is_worth_deferring(double seconds, double seconds_without) {
  return seconds > std::max(kShortestDeferral, kSlowdownMeanwhile * seconds_without);
}

CompilePolicy::CompilePolicy() : spent_(kMostRemembered) {}

CompilePolicy::Advice CompilePolicy::advise(const Trace& trace, const Work& work, int64_t runs) {
  if (runs == 1) open_bets_ = 0;
  if (runs > 0) return {true, true};
  Words key = {static_cast<int64_t>(WordsHash()(trace.structure()))};
  if (double* spent = spent_.find(key)) {
    *spent += work.seconds;
    return {seconds_to_compile(trace) <= std::max(kExpectedRepeats * *spent, kAffordableSeconds),
            true};
  }
  spent_.insert(std::move(key), work.seconds);
  if (work.seconds < kTrivialSeconds) return {false, false};
  const double cost = seconds_to_compile(trace);
  if (cost <= kRepaidShare * work.seconds) return {true, false};
  const bool bets = open_bets_ < kMostOpenBets &&
                    cost <= std::max(kExpectedRepeats * work.product_seconds, kUnnoticedSeconds);
  open_bets_ += bets;
  return {bets, false};
}

}  // namespace wick
