// The runtime by itself, on images that are written by hand.

#include "runtime/run.h"

#include <gmock/gmock.h>

#include "runtime/crew.h"
#include "threads.h"

namespace wick {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr int64_t kLength = 1000;
constexpr int64_t kBytes = kLength * sizeof(int64_t);
enum Buffer : uint8_t { kState, kResult, kTemporary, kFlag, kIndices, kBuffers };

/// The arguments are the source, the target, and what to add.
void add(void* const* buffers, const int64_t* arguments, int64_t begin, int64_t end, void*) {
  const auto* from = static_cast<const int64_t*>(buffers[arguments[0]]);
  auto* to = static_cast<int64_t*>(buffers[arguments[1]]);
  for (int64_t i = begin; i < end; ++i) to[i] = from[i] + arguments[2];
}

std::shared_ptr<const KernelCall> adding(int from, int to, int64_t term) {
  return std::make_shared<KernelCall>(
      KernelCall{.code = std::make_shared<MachineCode>(MachineCode{add}),
                 .arguments = {from, to, term},
                 .tasks = kLength,
                 .threads = 3,
                 .is_long = true});
}

/// Each kernel waits for the one before it.
Phase phase(std::vector<std::shared_ptr<const KernelCall>> kernels,
            std::optional<Interlude> then = {}) {
  Phase made{
      std::move(kernels), {}, then ? std::make_shared<Interlude>(std::move(*then)) : nullptr};
  for (int i = 0; i < count(made.kernels); ++i) made.jobs.push_back({i, i + 1, i, i, 3});
  return made;
}

class TeamThatNeverComes final : public Team {
 public:
  int threads() const override { return 3; }
  void run_team(int, const Work& work) override { work(0); }
};

class FailingLibrary final : public Library {
 public:
  std::vector<Footprint> footprints(const LibraryCall&, const Binding& write) override {
    return {{write.buffer, sizeof(int64_t), 0, {1}, {1}}};
  }
  void call(const LibraryCall& call, Buffers& buffers) override {
    for (const Binding& write : call.writes)
      *static_cast<int64_t*>(buffers.addresses[write.buffer]) = -1;
    throw std::bad_alloc();
  }
};

class RunTest : public testing::Test {
 protected:
  Outcome run_image() {
    image_.interface.buffers = kBuffers;
    Buffers buffers;
    buffers.reset(kBuffers);
    buffers.addresses = {state_.data(), result_.data(), nullptr, &flag_, indices_.data()};
    return run(image_, buffers, context_);
  }

  Image image_;
  Words state_ = Words(kLength, 7);
  Words result_ = Words(kLength);
  bool flag_ = false;
  Words indices_ = {2, kLength, -1, 2};
  Threads team_{3};
  Context context_{team_};
  FailingLibrary library_;
};

TEST_F(RunTest, KernelsMeetInTheArenaOrInAnOutputThatIsWrittenLater) {
  for (const int lender : {-1, int{kResult}}) {
    image_ = {.temporaries = {{kTemporary, lender}}, .arena_bytes = lender < 0 ? kBytes : 0};
    image_.phases = {phase({adding(kState, kTemporary, 1), adding(kTemporary, kResult, lender)})};
    const Outcome outcome = run_image();
    EXPECT_TRUE(outcome.is_complete);
    EXPECT_EQ(outcome.kernel_launches, 2);
    EXPECT_THAT(result_, Each(8 + lender));
  }
}

TEST_F(RunTest, OneThreadDoesTheSharesOfThoseThatAreAbsent) {
  TeamThatNeverComes team;
  context_.team = &team;
  image_.phases = {phase(std::vector(100, adding(kState, kState, 1)))};
  EXPECT_TRUE(run_image().is_complete);
  EXPECT_THAT(state_, Each(107));
}

TEST_F(RunTest, AJobThatDependsOnNothingDoesNotWaitForAnEarlierOne) {
  // Each of the two kernels ends only once the other has begun.
  constexpr KernelFunction kMeet = [](void* const* buffers, const int64_t*, int64_t, int64_t,
                                      void*) {
    const std::atomic_ref arrivals(*static_cast<int64_t*>(buffers[kResult]));
    for (++arrivals; arrivals < 2;) std::this_thread::yield();
  };
  const auto meet =
      std::make_shared<KernelCall>(KernelCall{std::make_shared<MachineCode>(MachineCode{kMeet})});
  image_.phases = {{{meet, meet}, {{0, 1, 0, 0}, {1, 2, 0, 1}}}};
  EXPECT_TRUE(run_image().is_complete);
  EXPECT_EQ(result_[0], 2);
}

TEST_F(RunTest, ARunBehindAGateGoesNoFurtherThanItIsLet) {
  image_.phases = {phase({adding(kState, kResult, 1), adding(kResult, kState, 1)})};
  Gate gate;
  Crew crew(team_);
  context_.gate = &gate;
  context_.team = &crew;
  for (const bool is_wanted : {false, true}) {
    Outcome outcome;
    gate.reset();
    crew.start(3, [&] { outcome = run_image(); });
    gate.open_up_to(1);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    is_wanted ? gate.open_up_to(kNoStep) : gate.abandon();
    crew.join();
    EXPECT_EQ(outcome.is_complete, is_wanted);
    EXPECT_THAT(state_, Each(is_wanted ? 9 : 7));
  }
}

TEST_F(RunTest, AFailedCheckPutsBackExactlyWhatWasSaved) {
  const Footprint odd_places{kState, sizeof(int64_t), 1, {kLength / 2}, {2}};
  const Footprint selected{kState, sizeof(int64_t), 0, {4}, {0}, {{kIndices, 0, {1}, 1, kLength}}};
  image_.phases = {phase({}, odd_places), phase({}, selected),
                   phase({adding(kState, kState, 1)}, Check{kFlag})};
  const Outcome outcome = run_image();
  EXPECT_FALSE(outcome.is_complete || outcome.error);
  EXPECT_THAT(Words(state_.begin(), state_.begin() + 6), ElementsAre(8, 7, 7, 7, 8, 7));
  flag_ = true;
  EXPECT_TRUE(run_image().is_complete);
  EXPECT_EQ(state_[1], 8);
}

TEST_F(RunTest, ACallThatMayFailLosesItsWrites) {
  const Binding write{0, kState};
  image_.phases = {phase({}, Callback{{.may_fail = true, .writes = {write}}, {write}})};
  context_.library = &library_;
  const Outcome outcome = run_image();
  EXPECT_FALSE(outcome.is_complete || outcome.error);
  EXPECT_THAT(state_, Each(7));
}

TEST_F(RunTest, AnUnforeseenFailureSpoilsWhatHasNoBackup) {
  image_.phases = {phase({adding(kState, kState, 1)}, Callback{.overwritten = {kState}})};
  context_.library = &library_;
  EXPECT_THAT(run_image().spoiled, ElementsAre(kState));
  image_.backups = {{.buffer = kState, .bytes = kBytes}};
  const Outcome outcome = run_image();
  EXPECT_THROW(std::rethrow_exception(outcome.error), std::bad_alloc);
  EXPECT_THAT(outcome.spoiled, IsEmpty());
  EXPECT_THAT(state_, Each(8));
}

TEST_F(RunTest, ALibraryCallWithoutALibraryIsAnError) {
  image_.phases = {phase({}, Callback{{.may_fail = true}})};
  EXPECT_THAT([&] { std::rethrow_exception(run_image().error); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("has none")));
}

}  // namespace
}  // namespace wick
