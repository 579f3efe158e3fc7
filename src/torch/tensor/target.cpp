#include "torch/tensor/target.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "cpu/model/target.h"
#include "device/lock.h"
#include "device/runner.h"
#include "support/disk_cache.h"
#include "support/error.h"
#include "xla/backend.h"
#include "xla/plugins.h"

namespace wick::bridge {
namespace {

constexpr std::string_view kCpu = "cpu";

std::string folder_of_packages() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&folder_of_packages), &library);
  return std::filesystem::path(library.dli_fname).parent_path().parent_path();
}

struct Choice {
  Choice() {
    const char* variable = std::getenv("WICK_TARGET");
    name = variable != nullptr && *variable != '\0' ? variable : kCpu;
  }

  std::string name;
  std::vector<std::string> folders = {folder_of_packages()};
  std::unique_ptr<RemoteBackend> started;  // Until the choice stands.
};

constinit UnderDeviceLock<Choice> choice;
constinit std::atomic<bool> is_fixed = false;

std::unique_ptr<RemoteBackend> start(const std::string& name) {
  if (name == kCpu) return nullptr;
  const jit::Processor& processor = host_target().processor;
  return xla::start_backend(name, choice->folders, text(processor.cpu, ' ', processor.features),
                            executable_cache_folder());
}

/// A plug-in's threads must not be at work while its static objects are destroyed.
void drain_at_exit() {
  const DeviceLock lock = lock_device();
  try {
    device_runner().accelerator()->drain();
  } catch (const Error&) {
    return;  // Nobody has asked for those results.
  }
}

}  // namespace

void set_target(const std::string& name) {
  const DeviceLock lock = lock_device();
  if (is_fixed && name == choice->name) return;
  if (is_fixed) {
    fail("the target is fixed as '", choice->name, "', since a tensor has been made on the ",
         "device; call set_target before that, or set WICK_TARGET");
  }
  choice->started = start(name);
  choice->name = name;
}

void look_for_plugins_in(std::vector<std::string> folders) {
  const DeviceLock lock = lock_device();
  folders.push_back(folder_of_packages());
  choice->folders = std::move(folders);
}

void check_target() {
  const DeviceLock lock = lock_device();
  if (choice->name != kCpu) xla::find_plugin(choice->name, choice->folders);
}

void fix_target() {
  if (is_fixed.load(std::memory_order_acquire)) [[likely]]
    return;
  const DeviceLock lock = lock_device();
  if (is_fixed) return;
  if (!choice->started) choice->started = start(choice->name);
  if (choice->started) {
    install_accelerator(std::move(choice->started));
    std::atexit(drain_at_exit);
  }
  is_fixed = true;
}

std::string describe_target() {
  fix_target();
  const DeviceLock lock = lock_device();
  RemoteBackend* accelerator = device_runner().accelerator();
  return accelerator == nullptr ? choice->name : choice->name + ": " + accelerator->description();
}

}  // namespace wick::bridge
