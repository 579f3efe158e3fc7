#include "cpu/model/target.h"

#include <unistd.h>

#include <array>
#include <map>
#include <sstream>
#include <vector>

#include "runtime/features.h"
#include "support/environment.h"
#include "support/error.h"

namespace wick {
namespace {

constexpr std::array kTargets = {
    Target{"sse2", {"x86_64", "x86-64"}, 16, 16},
    // For Haswell, LLVM turns each gather into a branch for every lane.
    Target{"avx2", {"x86_64", "skylake", 8}, 32, 16},
    Target{"avx512", {"x86_64", "skylake-avx512", 16}, 64, 32},
    Target{"neon", {"aarch64", "generic"}, 16, 32},
};

std::string_view best_isa() {
  std::string_view best;
  for (const Target& target : kTargets) best = processor_has(target.isa) ? target.isa : best;
  return best;
}

void detect_dots(Target& target) {
  if (target.isa != "avx512" && target.isa != "neon") return;
  target =
      with_dots(target, processor_has("vnni") || processor_has("dotprod"), processor_has("bf16"));
  target.prefers_bfloat16_dots &= processor_has("amd");
}

/// A size that the system does not know stays as it is.
void detect_cache(int level, int64_t& bytes) {
  if (const int64_t found = sysconf(level); found > 0) bytes = found;
}

Target detect() {
  Target target = target_named(best_isa());
  if (const std::string_view cap = isa_cap(); !cap.empty()) {
    const Target capped = target_named(cap);
    if (capped.processor.architecture != target.processor.architecture) {
      fail("WICK_ISA=", cap, " belongs to another architecture; this processor has ", target.isa);
    }
    if (capped.vector_bytes < target.vector_bytes) target = capped;
  }
  detect_dots(target);
  detect_cache(_SC_LEVEL1_DCACHE_SIZE, target.l1_bytes);
  detect_cache(_SC_LEVEL2_CACHE_SIZE, target.l2_bytes);
  detect_cache(_SC_LEVEL3_CACHE_SIZE, target.l3_bytes);
  target.overrides = parse_overrides(environment("WICK_TILES"));
  return target;
}

}  // namespace

Overrides parse_overrides(std::string_view list) {
  Overrides overrides;
  const std::map<std::string_view, std::optional<int>*> fields = {{"vectors", &overrides.vectors},
                                                                  {"rows", &overrides.rows},
                                                                  {"winograd", &overrides.winograd},
                                                                  {"bands", &overrides.bands}};
  std::istringstream items{std::string(list)};
  for (std::string item; std::getline(items, item, ',');) {
    std::istringstream in(item);
    std::string name;
    int number = -1;
    if (!(std::getline(in, name, '=') >> number) || !in.eof() || number < 0 ||
        !fields.contains(name)) {
      fail("WICK_TILES has '", item,
           "', but takes a list such as vectors=2,rows=8,winograd=4,bands=0");
    }
    *fields.at(name) = number;
  }
  return overrides;
}

Target target_named(std::string_view isa) {
  std::vector<std::string_view> names;
  for (const Target& target : kTargets) {
    if (target.isa == isa) return target;
    names.push_back(target.isa);
  }
  fail("unknown instruction set '", isa, "'; WICK_ISA takes ", join(names));
}

Target with_dots(Target target, bool of_bytes, bool of_bfloat16) {
  constexpr std::array<std::string_view, 4> kFeatures = {"", "+avx512vnni", "+avx512bf16",
                                                         "+avx512vnni,+avx512bf16"};
  target.has_byte_dots = of_bytes;
  target.has_bfloat16_dots = target.prefers_bfloat16_dots = of_bfloat16;
  target.processor.features =
      target.isa == "neon" && of_bytes ? "+dotprod" : kFeatures[of_bytes + 2 * of_bfloat16];
  return target;
}

const Target& host_target() {
  static const Target target = detect();
  return target;
}

}  // namespace wick
