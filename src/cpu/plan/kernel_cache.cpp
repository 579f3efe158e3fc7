#include "cpu/plan/kernel_cache.h"

#include <atomic>

#include "device/metrics.h"
#include "inspect/profile.h"
#include "jit/perf_map.h"
#include "support/disk_cache.h"
#include "support/float_mode.h"
#include "support/lru.h"

namespace wick {
namespace {

// A kernel takes a few pages. Plans keep theirs alive whether or not they are still listed here.
constexpr size_t kMostKernels = 4096;
// Room for some ten thousand kernels. A process that adds any reads the list of them once.
constexpr int64_t kMostDiskBytes = int64_t{64} << 20;

Lru<std::shared_ptr<const CompiledKernel>>& cache() {
  static auto* kernels = new Lru<std::shared_ptr<const CompiledKernel>>(kMostKernels);
  return *kernels;
}

bool uses_disk = false;

/// Opened by the first kernel that is missing, so that importing wick touches no file.
DiskCache* disk_cache() {
  if (!uses_disk) return nullptr;
  static auto* disk = new DiskCache(user_cache_folder(), kMostDiskBytes);
  return disk;
}

std::string disk_key(const Words& key) {
  static const auto* identity = new std::string(jit::compiler_identity());
  return *identity + '\n' +
         std::string(reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t));
}

}  // namespace

void keep_kernels_on_disk() { uses_disk = true; }

std::shared_ptr<const CompiledKernel> KernelBatch::request(kernels::Launch& launch,
                                                           const Step& step) {
  // Other operators may share the code, so `perf` gets a copy of it for each name.
  const std::string name = jit::is_under_perf() ? kernel_name(origins_of(step)) : "";
  Words named_key;
  if (!name.empty()) append_list(named_key, name);
  const Words& key = name.empty() ? launch.key : named_key = joined(named_key, launch.key);
  if (const auto* known = cache().find(key)) return *known;
  static int64_t last_serial = 0;
  Missing& missing = missing_[key];
  if (!missing.kernel)
    missing = {std::make_shared<CompiledKernel>(CompiledKernel{{}, ++last_serial}),
               std::move(launch.generate), launch.key, name};
  return missing.kernel;
}

void KernelBatch::compile(Host& host) {
  if (missing_.empty()) return;
  DiskCache* const disk = disk_cache();
  std::atomic<int64_t> compiled = 0;
  const auto object_for = [&](const Words& key, const Missing& missing) {
    if (auto stored = disk != nullptr ? disk->find(disk_key(key)) : std::nullopt) return *stored;
    std::string object = jit::compile_object(missing.generate());
    ++compiled;
    if (disk != nullptr) disk->store(disk_key(key), object);
    return object;
  };

  std::vector<decltype(missing_)::value_type*> queue;
  for (auto& entry : missing_) queue.push_back(&entry);
  std::vector<std::exception_ptr> errors(queue.size());
  std::atomic<size_t> next = 0;
  host.run_team([&](int, int) {
    // A kernel serves every mode, so none of its constants may be flushed.
    const FloatModeScope scope;
    for (size_t i = next++; i < queue.size(); i = next++) {
      try {
        const Missing& missing = queue[i]->second;
        const std::string object = object_for(missing.key, missing);
        missing.kernel->code = jit::load(object);
        if (!missing.name_for_perf.empty())
          jit::name_for_perf(missing.kernel->code, object, missing.name_for_perf);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  for (const auto& [key, missing] : missing_) cache().insert(key, missing.kernel);
  metrics().kernels_compiled += compiled;
}

}  // namespace wick
