#include "runtime/features.h"

#include <sys/auxv.h>

#include <cstdlib>

namespace wick {

bool processor_has(std::string_view feature) {
#if defined(__x86_64__)
  if (feature == "avx2") return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (feature == "avx512") {
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq");
  }
  if (feature == "vnni") return __builtin_cpu_supports("avx512vnni");
  if (feature == "bf16") return __builtin_cpu_supports("avx512bf16");
  if (feature == "amd") return __builtin_cpu_is("amd");
  return feature == "sse2";
#else
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return feature == "neon";
#endif
}

std::string_view isa_cap() {
  const char* cap = std::getenv("WICK_ISA");
  return cap != nullptr ? cap : "";
}

}  // namespace wick
