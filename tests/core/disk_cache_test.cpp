#include "support/disk_cache.h"

#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <thread>

#include "cpu/model/target.h"
#include "jit/jit.h"
#include "support/build_id.h"

namespace wick {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr int64_t kRoom = 64 * 4096;

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_), {}}; }

  std::string folder_ = fs::temp_directory_path() / "wick-XXXXXX";
};

TEST_F(DiskCacheTest, AnotherInstanceFindsWhatWasStored) {
  const std::string contents("a\0b", 3);
  DiskCache(folder_ + "/new/folder", kRoom).store("key", contents);
  const DiskCache cache(folder_ + "/new/folder", kRoom);
  EXPECT_EQ(cache.find("key"), contents);
  EXPECT_EQ(cache.find("other"), std::nullopt);
}

TEST_F(DiskCacheTest, AFolderThatIsDeletedOrMovedIsMadeAgain) {
  const std::string path = folder_ + "/parent/cache";
  DiskCache cache(path, kRoom);
  cache.store("one", "1");
  fs::remove_all(folder_ + "/parent");
  cache.store("two", "2");
  EXPECT_EQ(cache.find("two"), "2");
  EXPECT_EQ(DiskCache(path, kRoom).find("two"), "2");
  fs::rename(path, folder_ + "/trash");
  cache.store("three", "3");
  EXPECT_EQ(DiskCache(path, kRoom).find("three"), "3");
}

TEST_F(DiskCacheTest, AReplacementThatOthersCanWriteToIsNotTrusted) {
  DiskCache cache(folder_, kRoom);
  fs::remove(folder_);
  fs::create_directory(folder_);
  fs::permissions(folder_, fs::perms::all);
  testing::internal::CaptureStderr();
  cache.store("key", "contents");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("can write to it"));
  EXPECT_TRUE(files().empty());
}

TEST_F(DiskCacheTest, NoTruncatedOrAlteredEntryIsFound) {
  DiskCache cache(folder_, kRoom);
  cache.store("key", "contents");
  const fs::path file = files().at(0);
  const std::string whole(std::istreambuf_iterator<char>(std::ifstream(file).rdbuf()), {});
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string altered = whole;
    altered[at] ^= 1;
    for (const std::string& damaged : {altered, whole.substr(0, at), whole + 'x'}) {
      std::ofstream(file) << damaged;
      EXPECT_EQ(cache.find("key"), std::nullopt);
    }
  }
  std::ofstream(file) << whole;
  EXPECT_EQ(cache.find("key"), "contents");
}

TEST_F(DiskCacheTest, AnEntryUnderAnotherKeysNameIsNotFound) {
  DiskCache cache(folder_, kRoom);
  cache.store("one", "1");
  cache.store("two", "2");
  const std::vector<fs::path> both = files();
  fs::rename(both[0], both[1]);
  EXPECT_FALSE(cache.find("one") || cache.find("two"));
}

TEST_F(DiskCacheTest, WhatOthersCanWriteToIsNotTrusted) {
  DiskCache(folder_, kRoom).store("key", "contents");
  const fs::path file = files().at(0);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(file, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(DiskCache(folder_, kRoom).find("key"), std::nullopt);
  fs::permissions(file, fs::perms::others_write, fs::perm_options::remove);

  fs::permissions(folder_, fs::perms::group_write, fs::perm_options::add);
  testing::internal::CaptureStderr();
  DiskCache cache(folder_, kRoom);
  cache.store("other", "contents");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("can write to it"));
  EXPECT_EQ(cache.find("key"), std::nullopt);
  EXPECT_EQ(files().size(), 1);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeCostsOneWarning) {
  std::ofstream(folder_ + "/file") << "in the way";
  testing::internal::CaptureStderr();
  DiskCache cache(folder_ + "/file/cache", kRoom);
  cache.store("one", "1");
  cache.store("two", "2");
  const std::string warning = testing::internal::GetCapturedStderr();
  EXPECT_THAT(warning, HasSubstr("WICK_CACHE_DIR"));
  EXPECT_EQ(std::count(warning.begin(), warning.end(), '\n'), 1);
}

TEST_F(DiskCacheTest, AReadOnlyFolderIsReadAndCostsOneWarning) {
  DiskCache(folder_, kRoom).store("key", "contents");
  fs::permissions(folder_, fs::perms::owner_write, fs::perm_options::remove);
  testing::internal::CaptureStderr();
  std::thread([&] {
    // Root obeys permissions once it has no capabilities, and each thread has its own.
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
    DiskCache cache(folder_, kRoom);
    cache.store("one", "1");
    cache.store("two", "2");
    EXPECT_EQ(cache.find("key"), "contents");
  }).join();
  const std::string warning = testing::internal::GetCapturedStderr();
  fs::permissions(folder_, fs::perms::owner_write, fs::perm_options::add);
  EXPECT_THAT(warning, HasSubstr("Permission denied"));
  EXPECT_EQ(std::count(warning.begin(), warning.end(), '\n'), 1);
  EXPECT_EQ(files().size(), 1);
}

TEST_F(DiskCacheTest, TheBoundTakesOnlyItsOwnLeastRecentlyUsedFiles) {
  std::ofstream(folder_ + "/notes.txt") << "the user's";
  DiskCache cache(folder_, kRoom);
  cache.store("used", "");
  cache.store("unused", "");
  for (int i = 0; i < 100; ++i) {
    // The clock of a file system is coarse, so time is made to pass.
    for (const fs::path& file : files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(1));
    ASSERT_TRUE(cache.find("used"));
    cache.store(std::to_string(i), "contents");
    ASSERT_LE(files().size(), 64 + 1);
  }
  EXPECT_FALSE(cache.find("unused"));
  EXPECT_TRUE(cache.find("99"));
  EXPECT_TRUE(fs::exists(folder_ + "/notes.txt"));
}

TEST(CompilerIdentity, NamesTheBuildLlvmAndTheProcessor) {
  const std::string build = build_id_at(&kRoom);
  ASSERT_FALSE(build.empty());
  EXPECT_THAT(
      jit::compiler_identity(host_target().processor),
      testing::AllOf(HasSubstr(build), HasSubstr("LLVM"), HasSubstr(host_target().processor.cpu)));
}

}  // namespace
}  // namespace wick
