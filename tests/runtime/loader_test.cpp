// The C interface, on the committed file of version 1. tests/stored/version_1.py has its model.

#include <gmock/gmock.h>

#include <fstream>
#include <random>
#include <thread>

#include "damage.h"
#include "support/error.h"

namespace wick {
namespace {

using testing::HasSubstr;

constexpr const char* kPath = WICK_STORED_FOLDER "/version-1.wick";

const std::string& sound_file() {
  static const std::string bytes = text(std::ifstream(kPath, std::ios::binary).rdbuf());
  return bytes;
}

void expect_refusal(const std::string& bytes, const char* cause) {
  EXPECT_EQ(try_as_model(bytes), WICK_BAD_FILE);
  EXPECT_THAT(wick_last_error(), HasSubstr(cause));
}

TEST(Loader, RefusesEveryTruncation) {
  ASSERT_EQ(try_as_model(sound_file()), WICK_OK) << wick_last_error();
  expect_refusal("", "is empty");
  for (size_t length = 1; length < sound_file().size(); length += 1 + length / 8)
    expect_refusal(sound_file().substr(0, length), "is truncated");
  expect_refusal(sound_file().substr(0, sound_file().size() - 1), "is truncated");
  expect_refusal(sound_file() + '\n', "is damaged");
}

TEST(Loader, NamesANewerVersion) {
  std::string bytes = sound_file();
  bytes[offsetof(format::Header, version)] = format::kVersion + 1;
  expect_refusal(bytes, "needs a later release");
}

TEST(Loader, NoticesAFlippedBit) {
  const auto flipped = [](size_t place) {
    std::string bytes = sound_file();
    bytes[place] ^= 4;
    return bytes;
  };
  expect_refusal(flipped(1), "is not a model");
  expect_refusal(flipped(sound_file().size() / 3), "its code does not match its checksum");
  expect_refusal(flipped(sound_file().size() - 1), "a weight does not match its checksum");
  for (size_t place = 0; place < sizeof(format::Header); ++place)
    expect_refusal(flipped(place), "wick: ");
}

TEST(Loader, SurvivesDamageThatPassesTheChecksum) {
  std::map<wick_status, int> outcomes;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    std::string bytes = sound_file();
    for (unsigned i = 0; i <= seed % 8; ++i)
      bytes[random() % bytes.size()] = static_cast<char>(random() >> (random() % 32));
    ++outcomes[try_as_model(resealed(std::move(bytes)))];
  }
  EXPECT_GT(outcomes[WICK_OK], 100);
  EXPECT_GT(outcomes[WICK_BAD_FILE], 100);
}

class CInterface : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(wick_model_open(kPath, nullptr, &model_), WICK_OK); }
  void TearDown() override { wick_model_close(model_); }

  /// The scores of a new session, after it has seen each of these tokens in turn.
  std::vector<float> scores_after(const Words& tokens, int threads = 1) const {
    wick_session* session = nullptr;
    EXPECT_EQ(wick_session_create(model_, threads, &session), WICK_OK);
    std::vector<float> scores;
    for (int64_t token : tokens) {
      const wick_tensor input{WICK_INT64, 1, {1}, &token};
      std::array<wick_tensor, 2> outputs{};
      if (wick_session_run(session, &input, 1, outputs.data(), 2) != WICK_OK) continue;
      const auto* data = static_cast<const float*>(outputs[0].data);
      scores.assign(data, data + outputs[0].shape[0] * outputs[0].shape[1]);
    }
    wick_session_destroy(session);
    return scores;
  }

  wick_model* model_ = nullptr;
};

TEST_F(CInterface, SessionsOnManyThreadsKeepTheirOwnState) {
  const std::vector<float> expected = scores_after({3, 1, 3});
  ASSERT_FALSE(expected.empty());
  EXPECT_NE(expected, scores_after({3}));
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      for (int round = 0; round < 20; ++round)
        EXPECT_EQ(scores_after({3, 1, 3}, 1 + i % 3), expected);
    });
  }
}

TEST_F(CInterface, ABadIndexIsAnErrorThatChangesNothing) {
  EXPECT_EQ(scores_after({3, 1000, -1000, 3}), scores_after({3, 3}));
  EXPECT_THAT(wick_last_error(), HasSubstr("out of range"));
}

TEST_F(CInterface, EachMisuseHasItsStatus) {
  wick_session* session = nullptr;
  wick_model* other = nullptr;
  EXPECT_EQ(wick_model_open(nullptr, nullptr, &other), WICK_BAD_ARGUMENT);
  EXPECT_EQ(wick_model_open(WICK_STORED_FOLDER "/none", nullptr, &other), WICK_SYSTEM_ERROR);
  EXPECT_EQ(wick_model_open(kPath, "mmx", &other), WICK_UNSUPPORTED);
  EXPECT_EQ(wick_session_create(nullptr, 1, &session), WICK_BAD_ARGUMENT);
  EXPECT_EQ(wick_session_create(model_, -1, &session), WICK_BAD_ARGUMENT);
  ASSERT_EQ(wick_session_create(model_, 0, &session), WICK_OK);
  wick_model_close(std::exchange(model_, nullptr));

  std::array<int64_t, 2> tokens{};
  std::array<wick_tensor, 2> outputs{};
  const auto run = [&](const wick_tensor& input, size_t wanted = 2) {
    return wick_session_run(session, &input, 1, outputs.data(), wanted);
  };
  EXPECT_EQ(run({WICK_INT64, 1, {1}, tokens.data()}), WICK_OK);
  EXPECT_EQ(run({WICK_INT64, 1, {1}, tokens.data()}, 1), WICK_BAD_TENSOR);
  EXPECT_EQ(run({99, 1, {1}, tokens.data()}), WICK_BAD_TENSOR);
  EXPECT_EQ(run({WICK_INT64, 99, {1}, tokens.data()}), WICK_BAD_TENSOR);
  EXPECT_EQ(run({WICK_INT64, 1, {-1}, tokens.data()}), WICK_BAD_TENSOR);
  EXPECT_EQ(run({WICK_INT64, 1, {1}, nullptr}), WICK_BAD_ARGUMENT);
  EXPECT_EQ(run({WICK_INT64, 1, {1}, reinterpret_cast<char*>(tokens.data()) + 1}),
            WICK_BAD_ARGUMENT);
  EXPECT_EQ(wick_session_run(session, nullptr, 1, outputs.data(), 2), WICK_BAD_ARGUMENT);
  wick_session_destroy(session);
}

}  // namespace
}  // namespace wick
