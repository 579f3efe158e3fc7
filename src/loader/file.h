// A .wick file, mapped and checked.
#pragma once

#include <span>
#include <string>

#include "loader/header.h"
#include "runtime/memory.h"

namespace wick::loader {

/// Threads may use it at once.
class File {
 public:
  explicit File(const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t version() const { return header_.version; }
  uint64_t bytes() const { return header_.file_bytes; }
  const format::Model& model() const { return *model_; }

  /// Its elements: the file's own pages, which processes share, unless they are encoded.
  Memory contents(const format::Stored& stored) const;
  void decode(const format::Stored& stored, void* elements) const;
  /// Takes its pages out of this process's memory. They come back if they are read again.
  void let_go(const format::Stored& stored) const;

 private:
  void map();
  void check_description();
  void check_data() const;
  char* start() const { return static_cast<char*>(mapping_.get()); }
  std::span<char> encoded(const format::Stored& stored) const;
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const;

  std::string path_;
  Memory mapping_;
  format::Header header_;
  const format::Model* model_ = nullptr;
};

}  // namespace wick::loader
