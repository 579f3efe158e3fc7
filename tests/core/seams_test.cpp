// The rules that keep the compiler, its back ends and the device apart.

#include <gmock/gmock.h>

#include <future>

#include "cpu/kernels/launch.h"
#include "cpu/passes/pipeline.h"
#include "device/metrics.h"
#include "harness.h"
#include "jit/jit.h"
#include "support/error.h"

namespace wick {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Traits, OnlyTheCpusPassesMakeAGraphUnfitForOtherBackEnds) {
  Program program;
  program.output(matmul(program.input({20, 30}), program.input({30, 40})));
  const Graph portable = run_passes(program.graph, portable_passes());
  EXPECT_NO_THROW(verify_portable(portable));
  EXPECT_THAT([&] { verify_portable(run_passes(portable, cpu_passes(target_named("avx2")))); },
              ThrowsMessage<Error>(HasSubstr("is the CPU's own")));
}

TEST(DeviceLock, StateRefusesAThreadThatDoesNotHoldIt) {
  EXPECT_NO_THROW(metrics());
  EXPECT_THAT([] { std::async(std::launch::async, metrics).get(); },
              ThrowsMessage<Error>(HasSubstr("without its lock")));
}

template <typename Number>
struct Arguments {
  std::vector<Number> first;
  Number between;
  std::vector<std::vector<Number>> last;
};

struct Choices {
  DType dtype;
  std::array<int, 2> pair;
  bool flag;
};

struct Generator {
  loops::Builder& builder;
  const Arguments<loops::Reg>& arguments;
  const Choices& choices;

  void generate() const {
    builder.store(builder.workspace(DType::I64), arguments.last.back().back() + choices.pair[1]);
  }
};

const Routine kStep;

kernels::Launch launch(const Arguments<Extent>& arguments, const Choices& choices = {}) {
  return kernels::make_launch<Generator>(kStep, arguments, choices);
}

TEST(Launch, AGeneratorFindsAnArgumentByItsName) {
  const kernels::Launch made = launch({{1, 2}, 3, {{4}, {5, 6}}}, {.pair = {0, 10}});
  const MachineCode code = jit::load(jit::compile_object(made.generate(), host_target().processor));
  int64_t result = 0;
  code.function(nullptr, hints_of(made.arguments).data(), 0, 1, &result);
  EXPECT_EQ(result, 16);
}

TEST(Launch, TheKeyHasEveryChoiceAndLengthAndNoValue) {
  const Words key = launch({{1, 2}, 3, {{4}}}).key;
  EXPECT_EQ(launch({{5, 6}, 7, {{8}}}).key, key);
  EXPECT_NE(launch({{1}, 2, {{3, 4}}}).key, key);
  for (const Choices& choices :
       {Choices{.dtype = DType::F32}, Choices{.pair = {0, 1}}, Choices{.flag = true}})
    EXPECT_NE(launch({{1, 2}, 3, {{4}}}, choices).key, key);
}

}  // namespace
}  // namespace wick
