#include "cpu/plan/kernel_cache.h"

#include <atomic>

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
  const int64_t* found = serials_.find(description);
  return found != nullptr ? *found : serials_.insert(std::move(description), next_serial());
}

DiskCache* KernelCache::disk() {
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
  const Words& key = is_named ? named_key = joined(named_key, launch.key) : launch.key;
  if (const auto* known = cache_.kernels_.find(key)) return *known;
  Missing& missing = missing_[key];
  if (!missing.kernel)
    missing = {std::make_shared<CompiledKernel>(CompiledKernel{{}, next_serial()}),
               std::move(launch.generate), launch.key, is_named ? name : ""};
  return missing.kernel;
}

int64_t KernelBatch::compile(Team& team) {
  if (missing_.empty()) return 0;
  DiskCache* const disk = cache_.disk();
  std::atomic<int64_t> compiled = 0;
  const auto object_for = [&](const Missing& missing) {
    const std::string key =
        cache_.disk_prefix_ + std::string(reinterpret_cast<const char*>(missing.key.data()),
                                          missing.key.size() * sizeof(int64_t));
    if (auto stored = disk != nullptr ? disk->find(key) : std::nullopt) return *stored;
    std::string object = jit::compile_object(missing.generate(), cache_.processor_);
    ++compiled;
    if (disk != nullptr) disk->store(key, object);
    return object;
  };

  std::vector<decltype(missing_)::value_type*> queue;
  for (auto& entry : missing_) queue.push_back(&entry);
  std::vector<std::exception_ptr> errors(queue.size());
  std::atomic<size_t> next = 0;
  team.run_team([&](int, int) {
    // A kernel serves every mode, so none of its constants may be flushed.
    const FloatModeScope scope;
    for (size_t i = next++; i < queue.size(); i = next++) {
      try {
        const Missing& missing = queue[i]->second;
        const std::string object = object_for(missing);
        MachineCode& code = *missing.kernel;
        code = jit::load(object);
        if (!missing.name_for_perf.empty()) jit::name_for_perf(code, object, missing.name_for_perf);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  for (const auto& [key, missing] : missing_) cache_.kernels_.insert(key, missing.kernel);
  return compiled;
}

}  // namespace wick
