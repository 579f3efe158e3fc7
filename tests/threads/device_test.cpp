// The device on several threads. ThreadSanitizer sees all that they share.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <latch>
#include <numeric>
#include <random>
#include <thread>

#include "../runtime/threads.h"
#include "device/background.h"
#include "device/head_start.h"
#include "device/metrics.h"
#include "device/recorder.h"
#include "framework.h"

// The child of a fork starts threads of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "die_after_fork=0 halt_on_error=1";
}

namespace wick::toy {
namespace {

class Device : public testing::Test {
  void TearDown() override {
    const DeviceLock lock = lock_device();
    stop_background();
    HeadStart::stop();
  }
};

Tensor counting(int64_t rows, float first = 0) {
  Elements elements(rows * kWidth);
  std::iota(elements.begin(), elements.end(), first);
  return from_host(std::move(elements));
}

testing::AssertionResult is_right(const Tensor& x) {
  return testing::AssertionResult(read(x) == x.expected);
}

Metrics counts_of(const std::function<void()>& work) {
  {
    const DeviceLock lock = lock_device();
    metrics() = {};
  }
  work();
  const DeviceLock lock = lock_device();
  wait_for_background();
  return metrics();
}

/// Has another thread stay inside one of the settings' hooks for as long as `meanwhile` takes.
void while_stuck_in(std::function<void()> Settings::*hook, const std::function<Tensor()>& make,
                    const std::function<void()>& meanwhile) {
  std::latch has_arrived(1);
  std::latch may_go_on(1);
  const std::jthread stuck([&] {
    settings.*hook = [&] {
      has_arrived.count_down();
      may_go_on.wait();
    };
    EXPECT_TRUE(is_right(make()));
  });
  has_arrived.wait();
  meanwhile();
  may_go_on.count_down();
}

TEST_F(Device, NeitherARunNorACompileHoldsUpAnotherThread) {
  const Tensor weight = rotation(1);
  const auto serve = [&] { EXPECT_TRUE(is_right(plus(product(counting(9), weight), 1))); };
  while_stuck_in(
      &Settings::in_library, [&] { return negated(product(counting(8), weight)); }, serve);
  while_stuck_in(
      &Settings::in_compiler, [&] { return doubled(product(counting(8), weight)); }, serve);
}

TEST_F(Device, AWriteWaitsForARunThatReads) {
  const Tensor weight = rotation(1);
  const Tensor other = rotation(2);
  std::jthread writer;
  std::atomic<bool> has_written = false;
  while_stuck_in(
      &Settings::in_library, [&] { return product(negated(counting(8)), weight); },
      [&] {
        writer = std::jthread([&] {
          copy_into(weight, other);
          EXPECT_EQ(read(weight), other.expected);
          has_written = true;
        });
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        EXPECT_FALSE(has_written);
      });
}

TEST_F(Device, ThreadsThatNeedOneProgramCompileItOnceAndPackItsWeightOnce) {
  const Tensor weight = rotation(3);
  std::latch start(8);
  const Metrics counts = counts_of([&] {
    run_on_new_threads(8, [&](int thread) {
      settings.threads = 1 + thread % 3;
      const Tensor result =
          plus(product(plus(counting(96, static_cast<float>(thread)), 1), weight), 2);
      start.arrive_and_wait();
      EXPECT_TRUE(is_right(result));
    });
  });
  EXPECT_EQ(counts.compiles, 1);
  EXPECT_EQ(counts.recipes_run, 1);
  EXPECT_EQ(counts.executions, 8);
}

/// What the threads of one trial share.
struct World {
  std::array<Tensor, 3> weights = {rotation(1), rotation(5), rotation(17)};
  std::mutex mutex;
  std::deque<Tensor> mailbox;
};

class Walker {
 public:
  Walker(World& world, int seed) : world_(world), random_(seed), x_(counting(96)) {}

  void walk(bool forks) {
    constexpr std::array kMoves = {&Walker::repeat_a_step,  &Walker::repeat_a_step,
                                   &Walker::write_in_place, &Walker::call_library,
                                   &Walker::hand_over,      &Walker::reload_a_weight,
                                   &Walker::fail,           &Walker::sync};
    for (int round = 0; round < kRounds; ++round) {
      (this->*kMoves[random_() % kMoves.size()])();
      ASSERT_TRUE(is_right(x_));
      if (forks && round % 16 == 9) fork_and_go_on();
    }
  }

 private:
  static constexpr int kRounds = 40;

  const Tensor& weight() { return world_.weights[random_() % world_.weights.size()]; }
  float number() { return static_cast<float>(random_() % 9) - 4; }

  Tensor step(Tensor x) {
    for (int layer = 0; layer < 9; ++layer)
      x = plus(product(x, world_.weights[layer % 3]), number());
    return x;
  }

  void repeat_a_step() {
    for (int repeat = 0; repeat < 3; ++repeat) {
      x_ = step(x_);
      EXPECT_TRUE(is_right(x_));
    }
  }

  void write_in_place() {
    const Tensor next = step(x_);
    copy_into(x_, next);
    x_.expected = next.expected;
  }

  void call_library() { x_ = negated(product(x_, weight())); }

  /// The tensor is still pending.
  void hand_over() {
    const Tensor sent = product(x_, weight());
    const std::lock_guard lock(world_.mutex);
    world_.mailbox.push_back(sent);
    if (world_.mailbox.size() < 2) return;
    x_ = world_.mailbox.front();
    world_.mailbox.pop_front();
  }

  void reload_a_weight() {
    const Tensor& target = weight();
    copy_into(target, from_host(target.expected));
  }

  /// Only this thread hears of it, though another may run into it.
  void fail() {
    const int limit = -10000 - static_cast<int>(random_() % 10000);
    try {
      read(step(checked(x_, static_cast<float>(limit))));
      ADD_FAILURE() << "no error";
    } catch (const std::out_of_range& error) {
      EXPECT_EQ(error.what(), std::to_string(limit));
    }
  }

  void sync() {
    x_ = plus(x_, number());
    const DeviceLock lock = lock_device();
    Recorder::sync();
  }

  void fork_and_go_on() {
    x_ = step(x_);
    const pid_t child = fork();
    if (child == 0) _exit(is_right(step(x_)) && is_right(plus(weight(), 1)) ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }

  World& world_;
  std::mt19937 random_;
  Tensor x_;
};

TEST_F(Device, RandomProgramsShareWeightsHandTensorsOverFailAndFork) {
  const Metrics counts = counts_of([] {
    for (int trial = 0; trial < 4; ++trial) {
      World world;
      run_on_new_threads(2 + trial, [&](int thread) {
        settings = {.threads = 1 + (trial + thread) % 3,
                    .must_compile = trial > 0 && thread % 2 == 0};
        Walker(world, 10 * trial + thread).walk(thread == 1);
      });
    }
  });
  EXPECT_GT(counts.head_starts, 0);
  EXPECT_GT(counts.recipes_run, 3);
  EXPECT_GT(counts.library_calls.count("product"), 0);
}

}  // namespace
}  // namespace wick::toy
