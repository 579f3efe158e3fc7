// What PyTorch asks of a device apart from operators: a guard, hooks and generators.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

#include "device/recorder.h"
#include "torch/api/registration.h"
#include "torch/inspect/request.h"
#include "torch/tensor/allocators.h"
#include "torch/tensor/generators.h"
#include "torch/tensor/profiling.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  explicit DeviceGenerator(at::Generator source)
      : GeneratorImpl(the_device(), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        source_(std::move(source)) {}

  const at::Generator& source() const { return source_; }

  void set_current_seed(uint64_t seed) override { state().set_current_seed(seed); }
  // Pickling asks any device's generator for an offset, which CPU's refuses to have.
  void set_offset(uint64_t offset) override {
    if (offset != 0) state().set_offset(offset);
  }
  uint64_t get_offset() const override { return 0; }
  uint64_t current_seed() const override { return state().current_seed(); }
  uint64_t seed() override { return state().seed(); }
  void set_state(const c10::TensorImpl& bytes) override { state().set_state(bytes); }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override { return state().get_state(); }

 private:
  c10::GeneratorImpl& state() const { return *source_.unsafeGetGeneratorImpl(); }
  c10::GeneratorImpl* clone_impl() const override { return new DeviceGenerator(source_.clone()); }

  at::Generator source_;
};

void synchronize() {
  const Request request(Purpose::Sync);
  const DeviceLock lock = lock_device();
  Recorder::sync();
}

/// One device with one stream. Work is ordered by its data, so events have nothing to wait for.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return the_device(); }
  void setDevice(c10::Device device) const override { check_device(device); }
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Device exchangeDevice(c10::Device device) const override {
    check_device(device);
    return the_device();
  }

  /// PyTorch's kernels take the types that no generated one does. None is quantized.
  c10::DeviceCapability getDeviceCapability(c10::Device device) const override {
    check_device(device);
    c10::DeviceCapability capability;
    for (int type = 0; type < c10::NumScalarTypes; ++type) {
      if (c10::isQIntType(static_cast<c10::ScalarType>(type)))
        capability.capability_data.capability_bits &= ~(uint64_t{1} << type);
    }
    return capability;
  }

  c10::Stream getStream(c10::Device) const override { return stream(); }
  c10::Stream getDefaultStream(c10::Device) const override { return stream(); }
  c10::Stream getNewStream(c10::Device, int) const override { return stream(); }
  c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override { return stream(); }
  c10::Stream exchangeStream(c10::Stream) const override { return stream(); }
  void* getStreamNativeHandle(c10::Stream) const override { return nullptr; }
  bool queryStream(const c10::Stream&) const override { return true; }
  void synchronizeStream(const c10::Stream&) const override { synchronize(); }
  void synchronizeDevice(c10::DeviceIndex) const override { synchronize(); }

  /// An event is the time of its recording. One that is to be timed first runs the pending work.
  void record(void** event, const c10::Stream&, c10::DeviceIndex,
              c10::EventFlag flag) const override {
    if (flag != c10::EventFlag::PYTORCH_DEFAULT) synchronize();
    if (*event == nullptr) *event = new Time;
    *static_cast<Time*>(*event) = Time::clock::now();
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    const auto elapsed = *static_cast<Time*>(end) - *static_cast<Time*>(start);
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Time*>(event);
  }
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override { synchronize(); }

 private:
  using Time = std::chrono::steady_clock::time_point;

  static c10::Stream stream() { return c10::Stream(c10::Stream::DEFAULT, the_device()); }
};

/// Autograd starts a thread for each device that a guard counts.
class AbsentGuard final : public c10::impl::NoOpDeviceGuardImpl<kDeviceType> {
 public:
  c10::DeviceIndex deviceCount() const noexcept override { return 0; }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  c10::DeviceIndex getCurrentDevice() const override { return 0; }
  c10::Device getDeviceFromPtr(void*) const override { return the_device(); }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override {
    static const auto* generator =
        new at::Generator(device_generator(at::detail::getDefaultCPUGenerator()));
    return *generator;
  }
  at::Generator getNewGenerator(c10::DeviceIndex) const override {
    return device_generator(at::detail::createCPUGenerator());
  }

  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, static_cast<int64_t>(bytes));
  }
};

}  // namespace

at::Generator device_generator(at::Generator source) {
  return at::make_generator<DeviceGenerator>(std::move(source));
}

at::Generator host_generator(const at::Generator& generator) {
  const auto* ours = dynamic_cast<const DeviceGenerator*>(generator.unsafeGetGeneratorImpl());
  return ours != nullptr ? ours->source() : generator;
}

void check_device(c10::Device device) {
  TORCH_CHECK(device.index() <= 0, "wick: there is one device, wick:0, and no ", device);
}

void register_absent_device() {
  if (!c10::impl::hasDeviceGuardImpl(kDeviceType))
    c10::impl::registerDeviceGuard(kDeviceType, new AbsentGuard);
}

void register_device() {
  c10::impl::registerDeviceGuard(kDeviceType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(kDeviceType, device_allocator());
  register_with_profiler();
}

}  // namespace wick::bridge
