#include "cpu/model/target.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "support/error.h"

namespace wick {
namespace {

constexpr std::array kTargets = {
    Target{"sse2", "x86-64", 16, 16},
    // For Haswell, LLVM turns each gather into a branch for every lane.
    Target{"avx2", "skylake", 32, 16},
    Target{"avx512", "skylake-avx512", 64, 32},
    Target{"neon", "generic", 16, 32},
};

std::string_view best_isa() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return "avx512";
  }
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "sse2";
#else
  return "neon";
#endif
}

Target detect() {
  Target target = target_named(best_isa());
  if (const char* cap = std::getenv("WICK_ISA"); cap != nullptr && *cap != '\0') {
    const Target capped = target_named(cap);
    if ((capped.isa == "neon") != (target.isa == "neon")) {
      fail("WICK_ISA=", cap, " belongs to another architecture; this processor has ", target.isa);
    }
    if (capped.vector_bytes < target.vector_bytes) target = capped;
  }
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

}  // namespace

Target target_named(std::string_view isa) {
  std::vector<std::string_view> names;
  for (const Target& target : kTargets) {
    if (target.isa == isa) return target;
    names.push_back(target.isa);
  }
  fail("unknown instruction set '", isa, "'; WICK_ISA takes ", join(names));
}

const Target& host_target() {
  static const Target target = detect();
  return target;
}

}  // namespace wick
