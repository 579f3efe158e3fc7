#include "cpu/backend.h"

#include "cpu/passes/pipeline.h"
#include "cpu/plan/planner.h"
#include "support/error.h"

namespace wick {
namespace {

class ScheduledProgram final : public Backend::Program {
 public:
  ScheduledProgram(Schedule schedule, const Target& target, KernelCache& kernels)
      : schedule_(std::move(schedule)), planner_(schedule_, target, kernels) {}

  Backend::Planned plan(const Words& replay, Team& team) override {
    return planner_.plan(replay, team.threads(), team);
  }

 private:
  const Schedule schedule_;
  Planner planner_;
};

}  // namespace

std::unique_ptr<Backend::Program> CpuBackend::compile(Graph graph, const StorageFacts& storages,
                                                      const StageLog& log) {
  graph = run_passes(std::move(graph), cpu_passes(target_, storages), log);
  verify(graph);
  Schedule schedule = make_schedule(graph);
  if (log) log("schedule", text(schedule));
  return std::make_unique<ScheduledProgram>(std::move(schedule), target_, kernels_);
}

}  // namespace wick
