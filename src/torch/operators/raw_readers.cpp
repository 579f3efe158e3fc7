#include "torch/operators/raw_readers.h"

#include <torch/library.h>

#include "torch/operators/between_copies.h"
#include "torch/record/fallback.h"

namespace wick::bridge {
namespace {

constexpr std::array kRawReaders = {
    "_grid_sampler_2d_cpu_fallback",
    "_grid_sampler_2d_cpu_fallback_backward",
    "_nnpack_spatial_convolution",
    "_rowwise_prune",
    "_sobol_engine_draw",
    "_sobol_engine_ff_",
    "_wrapped_linear_prepack",
    "_wrapped_quantized_linear_prepacked",
    "choose_qparams_optimized",
    "fbgemm_linear_fp16_weight.out",
    "fbgemm_linear_fp16_weight_fp32_activation.out",
    "fbgemm_linear_int8_weight",
    "fbgemm_linear_int8_weight_fp32_activation",
    "fbgemm_linear_quantize_weight",
    "fbgemm_pack_gemm_matrix_fp16",
    "fbgemm_pack_quantized_matrix",
    "fbgemm_pack_quantized_matrix.KN",
    "kaiser_window",
    "kaiser_window.beta",
    "kaiser_window.periodic",
    "mkldnn_convolution",
};

/// These also call other operators, through which gradients flow.
constexpr std::array kPartlyDifferentiable = {
    "fbgemm_linear_fp16_weight", "fbgemm_linear_fp16_weight_fp32_activation",
    "quantized_gru_cell",        "quantized_lstm_cell",
    "quantized_rnn_relu_cell",   "quantized_rnn_tanh_cell",
};

/// Many are deprecated, and a release may lack them.
std::optional<c10::OperatorHandle> find_in_release(const std::string& name) {
  return c10::Dispatcher::singleton().findSchema(torch::jit::parseName("aten::" + name));
}

/// For another library's operators, which exist only once it has been loaded.
void run_on_aliases(const std::string& space, const std::vector<std::string>& names) {
  // Never destroyed, so that tensors work until the process is gone.
  auto* library = new torch::Library(torch::Library::IMPL, space, c10::DispatchKey::PrivateUse1,
                                     __FILE__, __LINE__);
  for (const std::string& name : names) {
    if (c10::Dispatcher::singleton().findSchema({c10::str(space, "::", name), ""}))
      library->impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<run_at_once>());
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) { api.def("run_on_aliases", run_on_aliases); }

void register_raw_readers(torch::Library& aten, torch::Library& above_autograd) {
  for (const char* name : kRawReaders) {
    const auto op = find_in_release(name);
    if (!op) continue;
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<run_at_once>());
    // Without a formula it has no gradient on CPU, where autograd would now give it one that warns.
    if (op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd))
      above_autograd.impl(name, torch::CppFunction::makeFallthrough());
  }
  for (const char* name : kPartlyDifferentiable) {
    if (!find_in_release(name)) continue;
    for (torch::Library* library : {&aten, &above_autograd})
      library->impl(name, torch::CppFunction::makeFromBoxedFunction<run_between_copies>());
  }
}

}  // namespace wick::bridge
