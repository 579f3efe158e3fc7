#include "xla/accelerator.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>

#include "support/error.h"
#include "xla/hlo/printer.h"
#include "xla/pjrt/specimen.h"

namespace wick::xla {
namespace {

// A large model's training step takes some tens of megabytes.
constexpr int64_t kMostDiskBytes = int64_t{1} << 30;
constexpr size_t kMostMovers = 256;

std::string identity_of(const Settings& settings, const Client& client) {
  namespace fs = std::filesystem;
  const char* flags = std::getenv("XLA_FLAGS");
  return text(settings.plugin, '\n', fs::file_size(settings.plugin), ' ',
              fs::last_write_time(settings.plugin).time_since_epoch().count(), '\n',
              client.description(), '\n', settings.processor, '\n', flags != nullptr ? flags : "",
              '\n', compile_options(), '\n');
}

}  // namespace

Accelerator::Accelerator(const Settings& settings)
    : client_(settings.plugin),
      specimens_(settings.specimens),
      identity_(identity_of(settings, client_)) {
  if (!settings.cache.empty()) disk_ = std::make_unique<DiskCache>(settings.cache, kMostDiskBytes);
  if (specimens_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(specimens_, error);
  if (error) fail("cannot create ", specimens_, ": ", error.message(), "; check WICK_SPECIMENS");
}

KernelPointer Accelerator::kernel_for(Module module) {
  const std::lock_guard lock(mutex_);
  if (kernels_.size() > 2 * kernels_after_pruning_) {
    std::erase_if(kernels_, [](const auto& entry) { return entry.second.expired(); });
    kernels_after_pruning_ = kernels_.size();
  }
  std::weak_ptr<Kernel>& known = kernels_[module.text];
  KernelPointer kernel = known.lock();
  if (!kernel) known = kernel = std::make_shared<Kernel>(std::move(module));
  return kernel;
}

// The cache only saves time, so what a plug-in cannot save or restore is compiled.

Loaded Accelerator::from_disk(const std::string& key) const try {
  const std::optional<std::string> saved = disk_ ? disk_->find(key) : std::nullopt;
  return saved ? client_.restore(*saved) : nullptr;
} catch (const Error&) {
  return nullptr;
}

void Accelerator::to_disk(const std::string& key, const Loaded& executable) try {
  if (disk_ && disk_->is_open()) disk_->store(key, client_.save(executable));
} catch (const Error&) {
  return;
}

bool Accelerator::load(Kernel& kernel) {
  const std::lock_guard lock(kernel.mutex_);
  if (kernel.is_loaded_) return false;
  const std::string key = identity_ + kernel.module_.text;
  kernel.executable_ = from_disk(key);
  const bool compiles = !kernel.executable_;
  if (compiles) {
    kernel.executable_ = client_.compile(kernel.module_);
    to_disk(key, kernel.executable_);
  }
  kernel.is_loaded_ = true;
  return compiles;
}

void Accelerator::write_specimen(const Kernel& kernel,
                                 const std::vector<BufferPointer>& arguments) {
  const std::string path = text(specimens_, '/', getpid(), '-', std::setfill('0'), std::setw(4),
                                specimens_written_++, ".mlir");
  if (!(std::ofstream(path) << Specimen::take(client_, kernel.module_, kernel.executable_,
                                              arguments)
                            << std::flush))
    fail("cannot write ", path, "; check WICK_SPECIMENS");
}

std::vector<BufferPointer> Accelerator::launch(Kernel& kernel,
                                               const std::vector<BufferPointer>& arguments,
                                               std::span<const int64_t> kept) {
  if (!specimens_.empty() && !kernel.has_run_.exchange(true)) write_specimen(kernel, arguments);
  return client_.launch(kernel.module_, kernel.executable_, arguments, kept);
}

BufferPointer Accelerator::run_mover(Module module, const std::vector<BufferPointer>& arguments,
                                     std::span<const int64_t> kept) {
  const KernelPointer kernel = kernel_for(std::move(module));
  if (!kernel->is_loaded()) {
    load(*kernel);
    const std::lock_guard lock(mutex_);
    movers_.push_back(kernel);
    if (movers_.size() > kMostMovers) movers_.pop_front();
  }
  return client_.launch(kernel->module_, kernel->executable_, arguments, kept)[0];
}

BufferPointer Accelerator::read_window(const BufferPointer& whole, int64_t start, int64_t length) {
  return run_mover(print_window_read(whole->array(), length),
                   {whole, client_.upload(&start, {DType::I64, 1})}, {});
}

BufferPointer Accelerator::write_window(const BufferPointer& whole, int64_t start,
                                        const BufferPointer& part, bool may_donate) {
  return run_mover(print_window_write(whole->array(), part->array().length),
                   {whole, client_.upload(&start, {DType::I64, 1}), part},
                   may_donate ? Words() : Words{0});
}

}  // namespace wick::xla
