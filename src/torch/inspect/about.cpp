// What `python -m torch_wick` calls.

#include <torch/library.h>

#include <filesystem>

#include "cpu/model/target.h"
#include "jit/about.h"
#include "support/disk_cache.h"

namespace wick::bridge {
namespace {

/// The instruction set, its vectors' bytes, its registers, and the types of its dot products.
using Instructions = std::tuple<std::string, int64_t, int64_t, std::vector<std::string>>;

/// LLVM's version, the instructions, and the bytes of each cache.
std::tuple<std::string, Instructions, std::vector<int64_t>> describe_machine() {
  const Target& target = host_target();
  std::vector<std::string> dots;
  if (target.has_byte_dots) dots.emplace_back("int8");
  if (target.has_bfloat16_dots) dots.emplace_back("bfloat16");
  return {std::string(jit::llvm_version()),
          {std::string(target.isa), target.vector_bytes, target.vector_registers, dots},
          {target.l1_bytes, target.l2_bytes, target.l3_bytes}};
}

/// The folder, whether it can be used, its kernels and their bytes.
std::tuple<std::string, bool, int64_t, int64_t> describe_cache() {
  const DiskCache cache(user_cache_folder(), 0);
  const DiskCache::Usage usage = cache.usage();
  return {user_cache_folder(), cache.is_open(), usage.entries, usage.bytes};
}

void clear_cache() {
  DiskCache(user_cache_folder(), 0).clear();
  if (std::error_code ignored; std::filesystem::exists(executable_cache_folder(), ignored))
    DiskCache(executable_cache_folder(), 0).clear();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("describe_machine", describe_machine);
  api.def("describe_cache", describe_cache);
  api.def("clear_cache", clear_cache);
}

}  // namespace wick::bridge
