// One device of a plug-in: its buffers, its executables, and the work that is under way on it.
#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "backend/remote.h"
#include "xla/pjrt/compile.h"

namespace wick::xla {

class Buffer final : public Remote {
 public:
  Buffer(const Plugin& plugin, PJRT_Buffer* handle, Array array);
  ~Buffer() override;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  const Array& array() const { return array_; }
  /// Whether it has been donated.
  bool is_consumed() const { return is_consumed_; }

  int64_t bytes() const override { return array_.bytes(); }
  bool is_ready() const override;
  void wait() const override;
  void copy_to(void* host) const override;
  void copy_part_to(void* host, int64_t start, int64_t bytes) const override;

 private:
  friend class Client;
  void note_if_consumed();

  const Plugin& plugin_;
  PJRT_Buffer* handle_;
  Array array_;
  bool is_consumed_ = false;
};

/// A plug-in has been found, but cannot start.
class NoDevice : public Error {
 public:
  using Error::Error;
};

using BufferPointer = std::shared_ptr<Buffer>;
using Loaded = std::shared_ptr<PJRT_LoadedExecutable>;

/// Threads may use it at once. It must outlive its buffers and executables.
class Client {
 public:
  /// It takes the plug-in's first device.
  explicit Client(const std::string& path);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// The platform, its version and the kind of device, on one line.
  const std::string& description() const { return description_; }

  /// The host's memory is free again when it returns.
  BufferPointer upload(const void* host, Array array) const;

  Loaded compile(const Module& module) const;
  std::string save(const Loaded& executable) const;
  Loaded restore(std::string_view saved) const;
  /// As the plug-in knows them. Throws for a type that wick lacks.
  std::vector<Array> results_of(const Loaded& executable) const;

  /// Returns before the results are ready. It consumes each argument that has an heir, except for
  /// those whose positions are `kept`.
  std::vector<BufferPointer> launch(const Module& module, const Loaded& executable,
                                    const std::vector<BufferPointer>& arguments,
                                    std::span<const int64_t> kept = {});
  /// Waits for all launches, and throws the first of their errors.
  void drain();

 private:
  Loaded own(PJRT_LoadedExecutable* executable) const;
  Unloaded unloaded(const Loaded& executable) const;
  /// Until at most so many are under way.
  void wait_for_launches(size_t most);

  Plugin plugin_;
  PJRT_Client* client_ = nullptr;
  PJRT_Device* device_ = nullptr;
  std::string description_;
  std::mutex mutex_;
  std::deque<PJRT_Event*> launches_;
  std::exception_ptr error_;
};

}  // namespace wick::xla
