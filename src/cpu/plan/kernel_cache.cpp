#include "cpu/plan/kernel_cache.h"

#include "ir/view.h"
#include "jit/jit.h"
#include "jit/perf_map.h"
#include "support/float_mode.h"

namespace wick {
namespace {

// A kernel takes a few pages. Plans keep theirs alive whether or not they are still listed here.
constexpr size_t kMostKernels = 4096;
// Room for some ten thousand kernels. A process that adds any reads the list of them once.
constexpr int64_t kMostDiskBytes = int64_t{64} << 20;
// Forgetting one only makes a later plan prepare its weights again.
constexpr size_t kMostSerials = 4096;

int64_t next_serial() {
  static std::atomic<int64_t> last = 0;
  return ++last;
}

}  // namespace

KernelCache::KernelCache(const jit::Processor& processor, KeepKernels keep)
    : processor_(processor), keep_(keep), kernels_(kMostKernels), serials_(kMostSerials) {}

int64_t KernelCache::serial_of(Words description) {
  const std::lock_guard lock(mutex_);
  const int64_t* found = serials_.find(description);
  return found != nullptr ? *found : serials_.insert(std::move(description), next_serial());
}

std::shared_ptr<CompiledKernel> KernelCache::entry_for(const Words& key) {
  const std::lock_guard lock(mutex_);
  if (const auto* known = kernels_.find(key)) return *known;
  const auto kernel = std::make_shared<CompiledKernel>();
  kernel->serial = next_serial();
  return kernels_.insert(key, kernel);
}

DiskCache* KernelCache::disk() {
  const std::lock_guard lock(mutex_);
  if (keep_ == KeepKernels::OnDisk && !disk_) {
    disk_prefix_ = jit::compiler_identity(processor_) + '\n';
    disk_ = std::make_unique<DiskCache>(user_cache_folder(), kMostDiskBytes);
  }
  return disk_.get();
}

std::shared_ptr<const CompiledKernel> KernelBatch::request(kernels::Launch& launch,
                                                           const std::string& name) {
  // Other operators may share the code, so `perf` gets a copy of it for each name.
  const bool is_named = jit::is_under_perf() && !name.empty();
  Words named_key;
  if (is_named) append_list(named_key, name);
  std::shared_ptr<CompiledKernel> kernel =
      cache_->entry_for(is_named ? named_key = joined(named_key, launch.key) : launch.key);
  if (!kernel->is_loaded && !missing_.contains(kernel->serial))
    missing_[kernel->serial] = {kernel, std::move(launch.generate), launch.key,
                                is_named ? name : ""};
  return kernel;
}

bool KernelBatch::load(const Missing& missing, DiskCache* disk) const {
  CompiledKernel& kernel = *missing.kernel;
  const std::lock_guard lock(kernel.loading);
  if (kernel.is_loaded) return false;
  const std::string key =
      cache_->disk_prefix_ + std::string(reinterpret_cast<const char*>(missing.key.data()),
                                         missing.key.size() * sizeof(int64_t));
  std::optional<std::string> object = disk != nullptr ? disk->find(key) : std::nullopt;
  const bool is_new = !object;
  if (!object) object = jit::compile_object(missing.generate(), cache_->processor_);
  if (is_new && disk != nullptr) disk->store(key, *object);
  MachineCode& code = kernel;
  code = jit::load(*object);
  if (!missing.name_for_perf.empty()) jit::name_for_perf(code, *object, missing.name_for_perf);
  kernel.is_loaded = true;
  return is_new;
}

int64_t KernelBatch::compile(Team& team) const {
  if (missing_.empty()) return 0;
  DiskCache* const disk = cache_->disk();
  std::vector<const Missing*> queue;
  queue.reserve(missing_.size());
  for (const auto& [serial, missing] : missing_) queue.push_back(&missing);
  std::atomic<int64_t> compiled = 0;
  for_each_in_team(team, count(queue), [&](int number) {
    // A kernel serves every mode, so none of its constants may be flushed.
    const FloatModeScope scope;
    compiled += load(*queue[number], disk);
  });
  return compiled;
}

}  // namespace wick
