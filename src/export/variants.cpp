#include "export/variants.h"

#include <algorithm>
#include <tuple>

#include "support/error.h"

namespace wick::exporting {
namespace {

struct Kind {
  std::string_view name;
  std::string_view isa;
  std::vector<std::string> additions;
  bool has_byte_dots = false;
  bool has_bfloat16_dots = false;
};

}  // namespace

std::vector<Variant> variants_named(const std::vector<std::string>& names, const Target& host,
                                    bool has_bytes, bool has_bfloat16) {
  const std::vector<Kind> kinds = {
      {"avx512+bf16", "avx512", {"vnni", "bf16", "amd"}, true, true},
      {"avx512+vnni", "avx512", {"vnni"}, true},
      {"avx512", "avx512"},
      {"avx2", "avx2"},
      {"sse2", "sse2"},
      {"neon+dotprod", "neon", {"dotprod"}, true},
      {"neon", "neon"},
  };
  for (const std::string& name : names) {
    if (std::ranges::count(kinds, name, &Kind::name) > 0) continue;
    std::vector<std::string_view> known(kinds.size());
    std::ranges::transform(kinds, known.begin(), &Kind::name);
    fail("unknown instruction set '", name, "'; `isa` takes ", join(known));
  }
  std::vector<Variant> variants;
  for (const auto& [name, isa, additions, has_byte_dots, has_bfloat16_dots] : kinds) {
    Target target = with_dots(target_named(isa), has_byte_dots, has_bfloat16_dots);
    const bool is_of_use = has_bfloat16_dots ? has_bfloat16 : !has_byte_dots || has_bytes;
    const bool has_its_set = names.empty()
                                 ? target.processor.architecture == host.processor.architecture
                                 : std::ranges::count(names, isa) > 0;
    if (!(has_its_set && is_of_use) && std::ranges::count(names, name) == 0) continue;
    // Where the file will run is not known. A machine like this one is the best guess.
    if (isa == host.isa) {
      std::tie(target.l1_bytes, target.l2_bytes, target.l3_bytes) =
          std::tie(host.l1_bytes, host.l2_bytes, host.l3_bytes);
    }
    Variant& variant = variants.emplace_back(Variant{std::string(name), additions, target});
    variant.features.emplace_back(isa);
  }
  return variants;
}

}  // namespace wick::exporting
