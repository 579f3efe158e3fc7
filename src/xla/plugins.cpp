#include "xla/plugins.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "support/error.h"

namespace wick::xla {
namespace {

namespace fs = std::filesystem;

struct Known {
  /// Also that of the extra that installs it.
  std::string_view name;
  std::string_view path;  // Among Python's packages.
  std::string_view needs;
};

constexpr std::array<Known, 4> kKnown = {{
    {"xla-cpu", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "an x86-64 processor with AVX"},
    {"cuda", "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
     "an NVIDIA GPU, and a driver for CUDA 13"},
    {"xpu", "jax_plugins/xla_oneapi/xla_oneapi_plugin.so",
     "an Intel GPU, its Level Zero driver and the oneAPI runtime"},
    {"rocm", "jax_plugins/xla_rocm7/xla_rocm_plugin.so", "an AMD GPU, and ROCm 7"},
}};

const Known* known_as(std::string_view name) {
  const auto* found = std::ranges::find(kKnown, name, &Known::name);
  return found != kKnown.end() ? found : nullptr;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

std::string find_plugin(const std::string& target, const std::vector<std::string>& folders) {
  const Known* known = known_as(target);
  if (known == nullptr) {
    if (is_file(target)) return fs::absolute(target);
    std::string names;
    for (const Known& each : kKnown) names += text(", '", each.name, '\'');
    fail("the target (WICK_TARGET) must be 'cpu'", names, " or the path of a PJRT plug-in, not '",
         target, '\'');
  }
  for (const fs::path folder : folders) {
    if (is_file(folder / known->path)) return fs::absolute(folder / known->path);
  }
  fail("the target '", target, "' needs a plug-in that is not installed; run pip install ",
       "'torch-wick[", target, "]'");
}

std::string advice_on_device(const std::string& target) {
  const Known* known = known_as(target);
  return known == nullptr ? "Check the plug-in and its device"
                          : text("The target '", target, "' needs ", known->needs,
                                 ", and the packages of pip install 'torch-wick[", target, "]'");
}

}  // namespace wick::xla
