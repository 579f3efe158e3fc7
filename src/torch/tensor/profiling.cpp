#include "torch/tensor/profiling.h"

#include <c10/core/Allocator.h>
#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <chrono>

#include "runtime/memory_use.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using torch::profiler::impl::ProfilerVoidEventStub;
using Microseconds = std::chrono::duration<double, std::micro>;

/// Runs only while the device works for this thread.
class DeviceClock {
 public:
  Microseconds read() {
    advance();
    is_used_ = true;
    return total_;
  }

  void change_depth(int change) {
    if (is_used_) advance();
    depth_ += change;
  }

 private:
  void advance() {
    const auto now = std::chrono::steady_clock::now();
    if (is_used_ && depth_ > 0) total_ += now - last_;
    last_ = now;
  }

  bool is_used_ = false;
  int depth_ = 0;
  std::chrono::steady_clock::time_point last_;
  Microseconds total_{};
};

constinit thread_local DeviceClock device_clock;

/// The profiler records an event at each end of an operator. Running pending work there would undo
/// the fusion that is being measured, so an event only reads the clock.
class Events final : public torch::profiler::impl::ProfilerStubs {
 public:
  bool enabled() const override { return true; }

  void record(c10::DeviceIndex* device, ProfilerVoidEventStub* event,
              int64_t* cpu_ns) const override {
    if (device != nullptr) *device = 0;
    if (cpu_ns != nullptr) *cpu_ns = c10::getTime();
    *event = std::make_shared<Microseconds>(device_clock.read());
  }

  float elapsed(const ProfilerVoidEventStub* start,
                const ProfilerVoidEventStub* end) const override {
    const auto time_of = [](const ProfilerVoidEventStub* event) {
      return static_cast<const Microseconds*>(event->get())->count();
    };
    return static_cast<float>(time_of(end) - time_of(start));
  }

  void onEachDevice(std::function<void(int)> action) const override { action(0); }
  void synchronize() const override {}

  // These are for a vendor's tracing tool, and the device has none.
  void mark(const char*) const override {}
  void rangePush(const char*) const override {}
  void rangePop() const override {}
};

void report_allocation(void* address, int64_t bytes) {
  if (bytes == 0) return;
  c10::reportMemoryUsageToProfiler(address, bytes, memory_use.allocated.current(),
                                   memory_use.reserved.current(), the_device());
}

}  // namespace

void register_with_profiler() {
  torch::profiler::impl::registerPrivateUse1Methods(new Events);
  memory_use.listener = report_allocation;
}

DeviceWork::DeviceWork() { device_clock.change_depth(1); }
DeviceWork::~DeviceWork() { device_clock.change_depth(-1); }

}  // namespace wick::bridge
