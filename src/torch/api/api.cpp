// The functions that the Python package calls, as operators in the namespace `wick`.

#include "torch/api/api.h"

#include <torch/library.h>

#include "cpu/backend.h"
#include "device/background.h"
#include "device/late_errors.h"
#include "device/metrics.h"
#include "device/options.h"
#include "device/recorder.h"
#include "device/runner.h"
#include "torch/api/registration.h"
#include "torch/inspect/install.h"
#include "torch/inspect/request.h"
#include "torch/operators/autocast.h"
#include "torch/operators/between_copies.h"
#include "torch/operators/collectives.h"
#include "torch/operators/redispatching.h"
#include "torch/operators/shortcuts.h"
#include "torch/record/fallback.h"
#include "torch/record/refusals.h"
#include "torch/tensor/fork.h"
#include "torch/tensor/host.h"
#include "torch/tensor/storages.h"
#include "torch/tensor/target.h"

namespace wick::bridge {
namespace {

using Key = c10::DispatchKey;

// Never destroyed, so that tensors work until the process is gone.
torch::Library& library(const char* name, Key key) {
  return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

/// No tensor reaches these kernels unless it is the device's, or a stand-in of torch.compile's.
void register_kernels() {
  // A wrong setting in the environment is better reported now than at the first operator.
  current_options();
  install_runner(torch_host(), std::make_unique<CpuBackend>(host_target(), KeepKernels::OnDisk));
  install_diagnostics();
  prepare_for_forks();
  stop_background_at_exit();
  torch::Library& aten = library("aten", Key::PrivateUse1);
  register_tensor_operators(aten);
  register_transfers(aten);
  register_ranges(aten);
  torch::Library& above_autograd = library("aten", Key::AutogradPrivateUse1);
  register_compositions(aten, above_autograd);
  register_overrides(aten, above_autograd);
  register_redispatching_kernels(aten, above_autograd);
  register_recurrent_layers(aten);
  register_recurrent_layers(above_autograd);
  register_shortcuts(aten, above_autograd);
  register_sampling(aten);
  register_quantized_operators(aten, library("quantized_decomposed", Key::PrivateUse1));
  register_selections(aten);
  register_grouped_product(aten);
  register_batch_statistics(aten);
  register_roi_align(library("torchvision", Key::PrivateUse1));
  register_sparse_operators(aten, library("aten", Key::SparsePrivateUse1),
                            library("aten", Key::SparseCsrPrivateUse1));
  register_table(aten);
  for (const Key key : {Key::PrivateUse1, Key::NestedTensorPrivateUse1}) {
    library("_", key).fallback(torch::CppFunction::makeFromBoxedFunction<run_at_once>());
  }
  for (const Key key : {Key::SparsePrivateUse1, Key::SparseCsrPrivateUse1}) {
    library("_", key).fallback(torch::CppFunction::makeFromBoxedFunction<run_between_copies>());
  }
  library("_", Key::QuantizedPrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<refuse_quantized>());
  library("_", Key::AutocastPrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<autocast>());
}

void register_kernels_once() {
  [[maybe_unused]] static const bool done = (register_kernels(), true);
}

void prepare_backend() {
  register_kernels_once();
  register_absent_device();
}

void sync() {
  const Request request(Purpose::Sync);
  const DeviceLock lock = lock_device();
  Recorder::sync();
}

void flush() {
  const Request request(Purpose::OptimizerStep);
  const DeviceLock lock = lock_device();
  Recorder::current().flush();
}

void finish_compiles() {
  const DeviceLock lock = lock_device();
  wait_for_background();
}

void change_options(bool for_thread, const std::optional<std::string>& numerics,
                    const std::optional<std::string>& compile,
                    const std::optional<std::vector<std::string>>& decompose,
                    const std::optional<std::string>& convolution) {
  OptionChanges changes{.decompose = decompose};
  if (numerics) changes.numerics = parse_numerics(*numerics);
  if (compile) changes.compile = parse_compile_mode(*compile);
  if (convolution) changes.convolution = parse_convolution_mode(*convolution);
  for_thread ? push_thread_options(std::move(changes)) : set_process_options(changes);
}

using Counts = c10::Dict<std::string, int64_t>;

Counts counts_of(const Metrics::Counts& counts) {
  Counts boxed;
  for (const auto& [name, calls] : counts) boxed.insert(name, calls);
  return boxed;
}

std::tuple<Counts, double, Counts, Counts> read_metrics() {
  const DeviceLock lock = lock_device();
  const Metrics& now = metrics();
  return {counts_of({{"executions", now.executions},
                     {"compiles", now.compiles},
                     {"plans", now.plans},
                     {"kernels_compiled", now.kernels_compiled},
                     {"kernel_launches", now.kernel_launches},
                     {"recipes_run", now.recipes_run},
                     {"head_starts", now.head_starts},
                     {"transferred_bytes", transferred_bytes}}),
          now.compile_seconds, counts_of(now.library_calls), counts_of(now.fallbacks)};
}

void reset_metrics() {
  const DeviceLock lock = lock_device();
  metrics() = {};
  transferred_bytes = 0;
}

}  // namespace

void register_everything() {
  register_kernels_once();
  register_device();
  register_collectives(library("c10d", Key::BackendSelect));
}

TORCH_LIBRARY(wick, api) {
  api.def("register_device", register_everything);
  api.def("prepare_backend", prepare_backend);
  api.def("sync", sync);
  api.def("flush", flush);
  api.def("finish_compiles", finish_compiles);
  api.def("late_errors", [] { return late_errors; });
  api.def("export_to_host", export_to_host);
  api.def("change_options", change_options);
  api.def("restore_options", pop_thread_options);
  api.def("is_exact", [] { return current_options().numerics == Numerics::Exact; });
  api.def("set_target", set_target);
  api.def("check_target", check_target);
  api.def("describe_target", describe_target);
  api.def("look_for_plugins_in", look_for_plugins_in);
  api.def("metrics", read_metrics);
  api.def("reset_metrics", reset_metrics);
}

}  // namespace wick::bridge
