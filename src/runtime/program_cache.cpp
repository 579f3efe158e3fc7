#include "runtime/program_cache.h"

#include <chrono>

#include "lower/lower.h"
#include "passes/passes.h"
#include "runtime/metrics.h"
#include "runtime/observer.h"

namespace wick {
namespace {

// Each bound trades memory against compiling again. A large model's plan takes about a megabyte.
constexpr size_t kMostStructures = 512;
constexpr size_t kMostProgramsPerStructure = 16;
constexpr size_t kMostPlansPerProgram = 32;

/// Accounts for the making of one plan.
class CompileTimer {
 public:
  ~CompileTimer() { metrics().compile_seconds += seconds(); }

  void report(const Trace& trace, const std::vector<bool>& outputs) const {
    observer()->note({trace, outputs, metrics().compiles > compiles_,
                      metrics().kernels_compiled - kernels_compiled_, seconds()});
  }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  Clock::time_point start_ = Clock::now();
  int64_t compiles_ = metrics().compiles;
  int64_t kernels_compiled_ = metrics().kernels_compiled;
};

bool covers(const std::vector<bool>& written, const std::vector<bool>& needed) {
  return std::equal(written.begin(), written.end(), needed.begin(), std::greater_equal<>());
}

}  // namespace

ProgramCache::ProgramCache() : structures_(kMostStructures) {}

ProgramCache::Structure& ProgramCache::structure_of(const Trace& trace) {
  Structure* known = structures_.find(trace.structure());
  return known != nullptr ? *known : structures_.insert(trace.structure(), {trace.extents()});
}

bool ProgramCache::has_seen(const Trace& trace) {
  if (structures_.find(trace.structure()) != nullptr) return true;
  structure_of(trace);
  return false;
}

ProgramCache::Program& ProgramCache::compile(Structure& structure, const Trace& trace,
                                             const std::vector<bool>& outputs,
                                             const std::vector<bool>& changing) {
  Program program{.outputs = outputs,
                  .changing = changing,
                  .plans = Lru<std::shared_ptr<const Plan>>(kMostPlansPerProgram)};
  {
    const ShapeTape::Recording recording(program.tape);
    Dump& dump = program.dump = Dump(trace);
    Graph graph =
        lower(trace, program.tape.abstract(trace.extents(), structure.first_extents), outputs);
    dump.write("lowered", graph);
    graph = optimize(
        std::move(graph), host_target(),
        [&](std::string_view pass, const Graph& result) { dump.write(pass, result); }, changing);
    std::vector<bool> may_be_private;
    for (const Slot& slot : trace.slots()) may_be_private.push_back(slot.may_be_private);
    graph = leave_transposed(std::move(graph), may_be_private);
    dump.write("leave_transposed", graph);
    program.schedule = make_schedule(graph);
    dump.write("schedule", program.schedule);
  }
  ++metrics().compiles;
  if (structure.programs.size() == kMostProgramsPerStructure) structure.programs.pop_front();
  Program& placed = structure.programs.emplace_back(std::move(program));
  placed.planner.emplace(placed.schedule);
  return placed;
}

const Plan& ProgramCache::plan_for(const Trace& trace, Host& host,
                                   const std::vector<bool>& changing) {
  std::vector<bool> outputs;
  for (const Slot& slot : trace.slots())
    outputs.push_back(slot.is_written && slot.storage->is_held());
  const kernels::Machine machine{host_target(), host.threads()};
  Words key = joined(trace.extents(), {machine.threads});

  const auto serves = [&](const Program& program) {
    return covers(program.outputs, outputs) && program.changing == changing;
  };

  Structure& structure = structure_of(trace);
  for (Program& program : structure.programs) {
    if (const auto* plan = serves(program) ? program.plans.find(key) : nullptr) return **plan;
  }
  const CompileTimer timer;
  const auto plan = [&](Program& program, const Words& replay) -> const Plan& {
    std::shared_ptr<const Plan> made = program.planner->plan(replay, machine, host);
    timer.report(trace, outputs);
    program.dump.finish(trace, *made, replay, machine);
    return *program.plans.insert(std::move(key), std::move(made));
  };
  for (Program& program : structure.programs) {
    if (!serves(program)) continue;
    if (const std::optional<Words> replay = program.tape.replay(trace.extents()))
      return plan(program, *replay);
  }
  Program& program = compile(structure, trace, outputs, changing);
  return plan(program, program.tape.replay(trace.extents()).value());
}

}  // namespace wick
