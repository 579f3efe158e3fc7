#include "torch/tensor/allocators.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <unistd.h>

#include <fstream>
#include <limits>
#include <map>

#include "device/lock.h"
#include "device/runner.h"
#include "runtime/memory_use.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

/// The kernel's estimate, which unlike its count of free pages includes the caches it can drop.
size_t available_bytes() {
  std::ifstream figures("/proc/meminfo");
  std::string name;
  for (size_t kibibytes = 0; figures >> name >> kibibytes;) {
    if (name == "MemAvailable:") return kibibytes << 10;
    figures.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_exposed(static_cast<int64_t>(bytes));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool initialized() override { return true; }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}

  void emptyCache(c10::MempoolId_t) override {
    const DeviceLock lock = lock_device();
    cpu_runner().release_spare_memory();
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
    const auto all_pools = [](const Gauge& gauge) {
      return c10::CachingAllocator::StatArray{{{.current = gauge.current(), .peak = gauge.peak()}}};
    };
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes = stats.active_bytes = stats.requested_bytes =
        all_pools(memory_use.allocated);
    stats.reserved_bytes = all_pools(memory_use.reserved);
    return stats;
  }
  // No totals are kept.
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {
    memory_use.allocated.reset_peak();
    memory_use.reserved.reset_peak();
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) override {
    return {available_bytes(), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  }
};

/// From each block's start to its end. Never destroyed: tensors may outlive every static object.
std::map<const void*, const void*>& pinned_blocks() {
  static auto* blocks = new std::map<const void*, const void*>;
  return *blocks;
}

class PinnedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    c10::DataPtr pointer(block, block, unpin, c10::kCPU);
    const std::lock_guard lock(block_mutex);
    if (block != nullptr) pinned_blocks()[block] = static_cast<char*>(block) + bytes;
    return pointer;
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void unpin(void* block) {
    const std::lock_guard lock(block_mutex);
    pinned_blocks().erase(block);
    c10::free_cpu(block);
  }
};

}  // namespace

c10::Allocator* device_allocator() {
  static auto* allocator = new DeviceAllocator;
  return allocator;
}

c10::Allocator* pinned_allocator() {
  static auto* allocator = new PinnedAllocator;
  return allocator;
}

bool is_pinned(const void* address) {
  const std::lock_guard lock(block_mutex);
  const auto next = pinned_blocks().upper_bound(address);
  return next != pinned_blocks().begin() && std::less<>()(address, std::prev(next)->second);
}

}  // namespace wick::bridge
