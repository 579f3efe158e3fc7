#include "support/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iomanip>
#include <random>
#include <system_error>
#include <vector>

#include "support/environment.h"
#include "support/error.h"

namespace wick {
namespace {

// Only files that are named like this are ever removed.
constexpr std::string_view kSuffix = ".wick";
// A trim reads the whole folder, so it frees one part in this many for the writes that follow.
constexpr int64_t kTrimmedParts = 8;
constexpr int64_t kBlockBytes = 4096;
constexpr size_t kDigestLength = 16;

/// FNV-1a. It guards against accidents; the folder's permissions guard against people.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return text(std::hex, std::setfill('0'), std::setw(kDigestLength), hash);
}

std::string name_for(std::string_view key) { return text(digest(key), kSuffix); }

/// An entry is a digest of the rest, this heading, and the contents.
std::string heading_for(std::string_view key) { return text(key.size(), ':', key); }

int64_t space_for(int64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

std::string last_error() { return std::generic_category().message(errno); }

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void create_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

/// On failure, `errno` says why.
bool write_and_close(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) break;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return close(file) == 0 && bytes.empty();
}

struct Entry {
  std::pair<int64_t, int64_t> last_used;
  int64_t space;
  std::string name;
};

std::vector<Entry> entries_in(int folder) {
  DIR* listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (listing == nullptr) return {};
  std::vector<Entry> entries;
  while (const dirent* file = readdir(listing)) {
    struct stat status {};
    if (std::string_view(file->d_name).ends_with(kSuffix) &&
        fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         space_for(status.st_size),
                         file->d_name});
    }
  }
  closedir(listing);
  return entries;
}

/// The folder may have to be made again after the process has changed its working directory.
std::string absolute(std::string path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  return error ? std::move(path) : whole.string();
}

}  // namespace

DiskCache::DiskCache(std::string path, int64_t most_bytes)
    : path_(absolute(std::move(path))), most_bytes_(most_bytes) {
  folder_ = open_folder();
}

int DiskCache::open_folder() {
  create_folders(path_);
  const int folder = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat status {};
  if (folder < 0) {
    give_up(last_error());
  } else if (fstat(folder, &status) != 0 || !is_private(status)) {
    close(folder);
    give_up("another user owns it or can write to it");
  } else {
    return folder;
  }
  return -1;
}

void DiskCache::follow_path() {
  struct stat named {};
  struct stat held {};
  if (stat(path_.c_str(), &named) == 0 && fstat(folder_, &held) == 0 &&
      named.st_dev == held.st_dev && named.st_ino == held.st_ino) {
    return;
  }
  if (const int folder = open_folder(); folder >= 0) {
    // Other threads are using the descriptor, so its number must stay.
    dup3(folder, folder_, O_CLOEXEC);
    close(folder);
  }
}

DiskCache::~DiskCache() {
  if (folder_ >= 0) close(folder_);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  const int file =
      openat(folder_, name_for(key).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  std::string entry;
  struct stat status {};
  if (fstat(file, &status) == 0 && is_private(status) && status.st_size <= most_bytes_) {
    entry.resize(status.st_size);
    entry.resize(std::max<ssize_t>(read(file, entry.data(), entry.size()), 0));
    futimens(file, nullptr);  // A trim goes by this time.
  }
  close(file);
  const std::string_view rest =
      std::string_view(entry).substr(std::min(kDigestLength, entry.size()));
  const std::string heading = heading_for(key);
  if (!rest.starts_with(heading) || !entry.starts_with(digest(rest))) return std::nullopt;
  return std::string(rest.substr(heading.size()));
}

void DiskCache::store(std::string_view key, std::string_view contents) {
  if (is_writable_) follow_path();
  if (!is_writable_) return;
  const std::string rest = text(heading_for(key), contents);
  const std::string entry = digest(rest) + rest;
  const int64_t space = space_for(static_cast<int64_t>(entry.size()));
  if ((room_ -= space) < 0) {
    room_ = most_bytes_ / kTrimmedParts - space;
    trim(most_bytes_ - most_bytes_ / kTrimmedParts);
  }
  // Readers see the whole entry or none. After a crash the digest does the work of an fsync.
  const std::string draft = text("draft-", getpid(), '-', std::random_device()(), kSuffix);
  const int file =
      openat(folder_, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file >= 0 && write_and_close(file, entry) &&
      renameat(folder_, draft.c_str(), folder_, name_for(key).c_str()) == 0) {
    return;
  }
  // Another process may have just deleted the draft, or the folder.
  if (errno != ENOENT) give_up(last_error());
  unlinkat(folder_, draft.c_str(), 0);
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (const Entry& entry : entries_in(folder_)) {
    ++usage.entries;
    usage.bytes += entry.space;
  }
  return usage;
}

void DiskCache::trim(int64_t room) const {
  std::vector<Entry> entries = entries_in(folder_);
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used > b.last_used; });
  for (const Entry& entry : entries) {
    if ((room -= std::max(entry.space, kBlockBytes)) < 0) unlinkat(folder_, entry.name.c_str(), 0);
  }
}

void DiskCache::give_up(std::string_view reason) {
  if (!is_writable_.exchange(false)) return;
  const std::string warning =
      text("wick: warning: cannot keep compiled kernels in '", path_, "': ", reason,
           ". The next process will compile them again; WICK_CACHE_DIR names another folder.\n");
  std::fputs(warning.c_str(), stderr);
}

std::string user_cache_folder() {
  if (std::string chosen = environment("WICK_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); caches.starts_with('/'))
    return caches + "/wick";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/wick";
}

std::string executable_cache_folder() {
  const std::string folder = user_cache_folder();
  return folder.empty() ? folder : folder + "/xla";
}

}  // namespace wick
