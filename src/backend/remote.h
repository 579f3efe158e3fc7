// A storage's contents on an accelerator, and their way to the host.
#pragma once

#include <algorithm>
#include <atomic>

#include "runtime/memory.h"

namespace wick {

/// An accelerator's buffer, which it may still be computing. Threads may use it at once.
class Remote {
 public:
  virtual ~Remote() = default;

  virtual int64_t bytes() const = 0;
  virtual bool is_ready() const = 0;
  /// A failure to compute it is left for `copy_to` to throw.
  virtual void wait() const = 0;
  virtual void copy_to(void* host) const = 0;
  virtual void copy_part_to(void* host, int64_t start, int64_t bytes) const = 0;
};

/// Of storages, in either direction. A program's scalars and its verdict on checks do not count.
inline constinit std::atomic<int64_t> transferred_bytes = 0;

/// Where some contents are. Each of the two copies that is not null is current.
struct Residence {
  Memory host;
  std::shared_ptr<Remote> remote;
  int64_t bytes = 0;
  /// Where the window begins that a program sees, in bytes.
  int64_t start = 0;
  /// Whether nothing else needs the remote copy, so that a write may consume it.
  bool may_donate = true;

  /// So many bytes from `start` on. It keeps nothing.
  Memory fetch_window(int64_t length) const {
    Memory memory = allocate(length);
    remote->copy_part_to(memory.get(), start, length);
    transferred_bytes += length;
    return memory;
  }

  const Memory& fetch() {
    if (host) return host;
    Memory memory = allocate(std::max(bytes, remote->bytes()));
    remote->copy_to(memory.get());
    transferred_bytes += remote->bytes();
    return host = std::move(memory);
  }
};

}  // namespace wick
