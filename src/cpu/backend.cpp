#include "cpu/backend.h"

#include "cpu/passes/pipeline.h"
#include "cpu/plan/groups.h"
#include "cpu/plan/planner.h"
#include "support/error.h"

namespace wick {
namespace {

class ScheduledProgram final : public Backend::Program {
 public:
  ScheduledProgram(Schedule schedule, const Target& target, KernelCache& kernels)
      : schedule_(std::move(schedule)), planner_(schedule_, target, kernels) {}

  Backend::Planned plan(const Words& replay, int threads) override {
    const std::lock_guard lock(mutex_);
    return planner_.plan(replay, threads);
  }

 private:
  const Schedule schedule_;
  std::mutex mutex_;
  Planner planner_;
};

}  // namespace

std::unique_ptr<Backend::Program> CpuBackend::compile(Graph graph, const StorageFacts& storages,
                                                      int threads, const StageLog& log) {
  Target target = target_;
  target.cores = threads;
  graph = run_passes(std::move(graph), cpu_passes(target, storages), log);
  verify(graph);
  Schedule schedule = make_schedule(graph);
  form_groups(schedule, target);
  if (log) log("schedule", text(schedule));
  return std::make_unique<ScheduledProgram>(std::move(schedule), target_, kernels_);
}

}  // namespace wick
