#include "torch/inspect/install.h"

#include "inspect/dump/dump.h"
#include "jit/perf_map.h"
#include "torch/inspect/profile.h"
#include "torch/inspect/recompiles.h"
#include "torch/inspect/watcher.h"

namespace wick::bridge {
namespace {

class Diagnostics final : public Observer {
 public:
  bool follows_compiles() override { return are_executions_watched(); }

  std::unique_ptr<ProgramLog> log_for(const Trace& trace) override { return start_dump(trace); }

  void note(const Compilation& compilation) override {
    if (is_in_watcher()) return;
    if (!compilation.is_new_program) return announce(compilation, nullptr);
    const Change change = note_new_program(compilation);
    announce(compilation, &change);
  }

  KernelObserver* kernel_observer() override { return is_in_watcher() ? nullptr : kernel_timer(); }

  std::exception_ptr watch(const DeviceTrace& trace, bool is_bound, const Execute& run) override {
    return watch_execution(trace, is_bound, run);
  }
};

}  // namespace

void install_diagnostics() {
  jit::is_under_perf();  // A wrong setting is better reported now than at the first compile.
  const DeviceLock lock = lock_device();
  observer() = std::make_unique<Diagnostics>();
}

}  // namespace wick::bridge
