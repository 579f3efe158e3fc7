#include "xla/pjrt/compile.h"

#include <array>
#include <memory>

#include "support/error.h"

namespace wick::xla {
namespace {

constexpr std::string_view kH100 = R"(
platform_name: 'CUDA' device_description_str: 'H100' dnn_version_info { major: 9 minor: 10 }
gpu_device_info { cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3000000000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 80000000000 })";

// Fields of a protocol buffer, with numbers under 16, and values and lengths under 128.
std::string number_field(int field, int value) { return text(char(field << 3), char(value)); }
std::string bytes_field(int field, std::string_view bytes) {
  return text(char(field << 3 | 2), char(bytes.size()), bytes);
}

/// An entry of `env_option_overrides`.
std::string switched_off(std::string_view flag) {
  return bytes_field(7, bytes_field(1, flag) + bytes_field(2, number_field(2, 0)));
}

}  // namespace

PJRT_Program program_of(const Module& module) {
  constexpr std::string_view kFormat = "mlir";
  return {.struct_size = PJRT_Program_STRUCT_SIZE,
          .code = const_cast<char*>(module.text.data()),
          .code_size = module.text.size(),
          .format = kFormat.data(),
          .format_size = kFormat.size()};
}

const std::string& compile_options() {
  static const std::string options =
      // One replica and one partition.
      bytes_field(3, number_field(4, 1) + number_field(5, 1)) +
      // The first loses NaN in a maximum, and the second drops the rounding to 16 bits.
      switched_off("xla_cpu_enable_fast_min_max") + switched_off("xla_allow_excess_precision");
  return options;
}

int64_t compile_for_h100(const Plugin& plugin, const Module& module) {
  const std::array options = {text_option("topology", "1x1x1"),
                              text_option("target_config", kH100)};
  const auto destroy = [&](PJRT_TopologyDescription* topology) {
    plugin.release(WICK_PJRT(TopologyDescription_Destroy, .topology = topology));
  };
  const auto created =
      plugin.call(WICK_PJRT(TopologyDescription_Create, .topology_name = "",
                            .create_options = options.data(), .num_options = options.size()));
  const std::unique_ptr<PJRT_TopologyDescription, decltype(destroy)> topology(created.topology,
                                                                              destroy);
  const PJRT_Program program = program_of(module);
  const auto compiled =
      plugin.call(WICK_PJRT(Compile, .topology = topology.get(), .program = &program,
                            .compile_options = compile_options().data(),
                            .compile_options_size = compile_options().size()));
  return std::ssize(serialize(plugin, own_unloaded(plugin, compiled.executable)));
}

Unloaded own_unloaded(const Plugin& plugin, PJRT_Executable* executable) {
  return {executable, [&plugin](PJRT_Executable* each) {
            plugin.release(WICK_PJRT(Executable_Destroy, .executable = each));
          }};
}

std::string serialize(const Plugin& plugin, const Unloaded& executable) {
  const auto saved = plugin.call(WICK_PJRT(Executable_Serialize, .executable = executable.get()));
  const std::shared_ptr<void> bytes(saved.serialized_executable,
                                    saved.serialized_executable_deleter);
  return {saved.serialized_bytes, saved.serialized_bytes_size};
}

}  // namespace wick::xla
