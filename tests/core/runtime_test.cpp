#include <gtest/gtest.h>

#include <random>

#include "device/cuts.h"
#include "runtime/arena.h"
#include "runtime/memory.h"
#include "support/lru.h"

namespace wick {
namespace {

TEST(Arena, LiveBuffersNeverOverlap) {
  std::mt19937 random;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Lifetime> lifetimes(30);
    for (auto& [bytes, first, last, is_output] : lifetimes) {
      bytes = 1 + static_cast<int64_t>(random() % 1000000);
      first = static_cast<int>(random() % 20);
      last = first + static_cast<int>(random() % 6);
      is_output = random() % 4 == 0;
    }
    const ArenaPlan arena = plan_arena(lifetimes);
    const Words& offsets = arena.offsets;
    const auto end = [&](int id) { return offsets[id] + lifetimes[id].bytes; };
    for (int a = 0; a < count(lifetimes); ++a) {
      if (lifetimes[a].is_output) continue;
      const int lender = arena.lenders[a];
      if (lender >= 0) {
        ASSERT_TRUE(lifetimes[lender].is_output);
        ASSERT_LE(lifetimes[a].bytes, lifetimes[lender].bytes);
        ASSERT_LT(lifetimes[a].last, lifetimes[lender].first);
      } else {
        ASSERT_EQ(offsets[a] % kAlignment, 0);
        ASSERT_LE(end(a), arena.bytes);
      }
      for (int b = 0; b < a; ++b) {
        if (lifetimes[b].is_output || arena.lenders[b] != lender ||
            lifetimes[a].last < lifetimes[b].first || lifetimes[b].last < lifetimes[a].first)
          continue;
        ASSERT_TRUE(lender < 0 && (end(a) <= offsets[b] || end(b) <= offsets[a]))
            << "trial " << trial;
      }
    }
  }
}

TEST(Arena, TemporariesTakeTurnsInAnOutputThatIsWrittenLater) {
  constexpr int64_t kBytes = 1 << 20;
  const ArenaPlan arena =
      plan_arena({{kBytes, 0, 1}, {kBytes, 2, 3}, {kBytes, 4, 5}, {kBytes, 5, 5, true}});
  EXPECT_EQ(arena.lenders, (std::vector<int>{3, 3, -1, -1}));
  EXPECT_EQ(arena.bytes, kBytes);
}

TEST(Arena, AChainNeedsTwoBuffers) {
  EXPECT_EQ(plan_arena({{640, 0, 1}, {640, 1, 2}, {640, 2, 3}, {640, 3, 4}}).bytes, 1280);
}

TEST(Arena, JoinsFreedNeighboursAndSkipsUnusedBuffers) {
  EXPECT_EQ(plan_arena({{64, 0, 0}, {64, 0, 1}, {64, 0, 2}, {128, 2, 2}, {4096}}).bytes, 192);
}

TEST(FindPeriod, IgnoresAPrologue) {
  Words sequence = {9, 8, 7, 6, 5};
  for (int i = 0; i < 6; ++i) sequence.insert(sequence.end(), {1, 1, 2, 1});
  EXPECT_EQ(find_period(sequence), 4);
  EXPECT_EQ(find_period(Words(10, 3)), 1);
}

TEST(FindPeriod, NeedsTwoRepeats) {
  EXPECT_EQ(find_period({}), 0);
  EXPECT_EQ(find_period({1}), 0);
  EXPECT_EQ(find_period({1, 2, 3, 1, 2, 3, 1, 2, 3}), 0);
}

TEST(Lru, ForgetsTheEntryUsedLongestAgo) {
  Lru<int> cache(2);
  cache.insert({1}, 10);
  cache.insert({1, 0}, 20);
  ASSERT_NE(cache.find({1}), nullptr);
  cache.insert({}, 30);
  EXPECT_EQ(cache.find({1, 0}), nullptr);
  EXPECT_EQ(*cache.find({1}), 10);
  EXPECT_EQ(*cache.find({}), 30);
}

}  // namespace
}  // namespace wick
