// Faults are planted in operators of the test's own, which the oracle computes correctly.

#include "inspect/verification.h"

#include <gmock/gmock.h>

#include <cmath>

#include "harness.h"
#include "lower/call.h"

namespace wick {
namespace {

using testing::HasSubstr;

constexpr int64_t kLength = 40;

Value operand_of(Call& call) { return call.get<Value>(0); }

struct TestOperator : Operator {
  float (*truth)(float);
};

float twice(float x) { return 2 * x; }

const TestOperator kTwice = {{"twice", [](Call& call) { return Results{operand_of(call) * 2}; }},
                             twice};
const TestOperator kWrong = {{"wrong", [](Call& call) { return Results{operand_of(call) * 3}; }},
                             twice};
/// It goes wrong only when it follows other work in one graph.
const TestOperator kWrongIfFused = {{"wrong_if_fused",
                                     [](Call& call) {
                                       const Value x = operand_of(call);
                                       const auto& nodes = x.graph().nodes;
                                       const bool is_fused = std::any_of(
                                           nodes.begin(), nodes.end(),
                                           [](const Node& node) { return node.op == Op::Arith; });
                                       return Results{x * (is_fused ? 3 : 2)};
                                     }},
                                    twice};
/// It is off by less than the tolerance, but by more than a nudge.
const TestOperator kRoundsUp = {
    {"rounds_up", [](Call& call) { return Results{operand_of(call) * 1.00002}; }},
    [](float x) { return x; }};
/// Near 1 it magnifies that without limit.
const TestOperator kCancels = {
    {"cancels", [](Call& call) { return Results{operand_of(call) - 1}; }},
    [](float x) { return x - 1; }};

class TestOracle final : public Oracle {
 public:
  void run(const Instruction& instruction, const Snapshot& storages) override {
    const auto data = [&](const Argument& tensor) {
      return static_cast<float*>(storages.at(tensor.storage).memory.get());
    };
    const float* operand = data(instruction.arguments[0]);
    std::transform(operand, operand + kLength, data(instruction.results[0]),
                   static_cast<const TestOperator*>(instruction.op)->truth);
  }
  bool rounds_alike(const Operator&) const override { return false; }
};

/// Runs the operators one after the other on ones, and holds only the last result.
std::optional<Fault> fault_in(const std::vector<const TestOperator*>& chain,
                              bool is_spoiled_afterwards = false) {
  const Block ones = Block::zeros(DType::F32, kLength);
  std::fill_n(static_cast<float*>(ones.memory.get()), kLength, 1.0F);
  DeviceTrace trace;
  int slot = trace.add_slot(std::make_shared<Storage>(ones.bytes(), ones.memory), DType::F32);
  for (const TestOperator* op : chain) {
    trace.storage(slot).release();
    const int result = trace.add_slot(std::make_shared<Storage>(ones.bytes()), DType::F32);
    trace.begin(*op, true, DType::F32, 1, 1);
    trace.tensor(slot, Words{kLength}, Words{1}, 0, false);
    trace.tensor(slot = result, Words{kLength}, Words{1}, 0, true);
  }
  TestHost host(1);
  TestOracle oracle;
  Runner runner(host, test_backend());
  ProgramCache programs(runner);
  Verification verification(trace, runner, oracle, programs, std::nullopt);
  EXPECT_TRUE(runner.run(*programs.plan_for(trace, {}).plan, trace));
  if (is_spoiled_afterwards) static_cast<float*>(trace.storage(slot).memory().get())[5] = NAN;
  return verification.find_fault();
}

TEST(Verification, PassesRightCode) { EXPECT_FALSE(fault_in({&kTwice, &kTwice})); }

TEST(Verification, NamesTheFirstWrongOperator) {
  const Fault fault = fault_in({&kTwice, &kWrong, &kTwice, &kWrong}).value();
  EXPECT_EQ(fault.position, 1);
  EXPECT_EQ(fault.range.size(), 1);
  EXPECT_THAT(fault.problem, HasSubstr("gives 6 where PyTorch gives 4"));
  EXPECT_THAT(fault.problem, HasSubstr("40 of 40 elements"));
}

TEST(Verification, NarrowsAFaultOfFusionToTheOperatorsThatItNeeds) {
  const Fault fault = fault_in({&kTwice, &kTwice, &kTwice, &kWrongIfFused, &kTwice}).value();
  EXPECT_EQ(fault.position, 3);
  EXPECT_EQ(fault.range.begin, 2);
  EXPECT_EQ(fault.range.end, 4);
  EXPECT_THAT(fault.problem, HasSubstr("right by itself"));
}

TEST(Verification, LooksPastRoundingThatIsMagnified) {
  EXPECT_FALSE(fault_in({&kRoundsUp, &kCancels, &kTwice}));
  EXPECT_EQ(fault_in({&kRoundsUp, &kCancels, &kTwice, &kWrongIfFused}).value().position, 3);
}

TEST(Verification, ReportsAResultThatAFreshProgramDoesNotGive) {
  const Fault fault = fault_in({&kTwice, &kTwice}, true).value();
  EXPECT_THAT(fault.problem, HasSubstr("gives nan where PyTorch gives 4, at element 5"));
  EXPECT_THAT(fault.problem, HasSubstr("what was cached"));
}

}  // namespace
}  // namespace wick
