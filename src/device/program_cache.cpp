#include "device/program_cache.h"

#include <algorithm>
#include <chrono>

#include "device/metrics.h"
#include "device/observer.h"
#include "lower/lower.h"
#include "passes/passes.h"
#include "support/error.h"
#include "support/float_mode.h"

namespace wick {
namespace {

// Each bound trades memory against compiling again. A large model's plan takes about a megabyte.
constexpr size_t kMostStructures = 512;
constexpr size_t kMostProgramsPerStructure = 16;
constexpr size_t kMostPlansPerProgram = 32;
// Shapes are far apart if a storage has this many times the elements, and is not small in both.
constexpr int64_t kFarRatio = 4;
constexpr int64_t kSmallStorage = 1 << 12;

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

Words lengths_of(const Trace& trace) {
  Words lengths;
  for (const Slot& slot : trace.slots()) lengths.push_back(trace.extents()[slot.length_at]);
  return lengths;
}

bool are_near(const Words& lengths, const Words& others) {
  return std::equal(lengths.begin(), lengths.end(), others.begin(), [](int64_t a, int64_t b) {
    return std::max(a, b) < std::max(kFarRatio * std::min(a, b), kSmallStorage);
  });
}

}  // namespace

ProgramCache::ProgramCache(Runner& runner)
    : backend_(runner.backend()), team_(runner.host()), structures_(kMostStructures) {}

ProgramCache::Structure& ProgramCache::structure_of(const Trace& trace) {
  Structure* known = structures_.find(trace.structure());
  return known != nullptr ? *known : structures_.insert(trace.structure(), {trace.extents()});
}

int64_t ProgramCache::requests_for(const Trace& trace) {
  const Structure* known = structures_.find(trace.structure());
  return known != nullptr ? known->requests : 0;
}

ProgramCache::Program& ProgramCache::compile(Structure& structure, const Trace& trace,
                                             const std::vector<bool>& outputs,
                                             const std::vector<Words>& witnesses) {
  Program program{.outputs = outputs,
                  .lengths = lengths_of(trace),
                  .has_witnesses = !witnesses.empty(),
                  .plans = Lru<KnownPlan>(kMostPlansPerProgram)};
  {
    // A program serves every mode, so none of its constants may be flushed.
    const FloatModeScope scope;
    const ShapeTape::Recording recording(program.tape);
    program.log = observer()->log_for(trace);
    const StageLog log =
        program.log ? std::bind_front(&ProgramLog::write, program.log.get()) : StageLog();
    Graph graph = lower(
        trace, program.tape.abstract(trace.extents(), structure.first_extents, witnesses), outputs);
    if (log) log("lowered", text(graph));
    verify_portable(graph);
    StorageFacts storages;
    for (const Slot& slot : trace.slots()) {
      storages.changing.push_back(slot.is_changing);
      storages.may_be_private.push_back(slot.may_be_private);
    }
    program.compiled =
        backend_.compile(run_passes(std::move(graph), portable_passes(), log), storages, log);
  }
  ++metrics().compiles;
  if (structure.programs.size() == kMostProgramsPerStructure)
    structure.programs.erase(std::ranges::min_element(structure.programs, {}, &Program::last_used));
  return structure.programs.emplace_back(std::move(program));
}

const Executable& ProgramCache::plan_for(const DeviceTrace& trace, bool may_specialise) {
  std::vector<bool>& outputs = outputs_;
  outputs.clear();
  for (int slot = 0; slot < count(trace.slots()); ++slot) outputs.push_back(trace.is_output(slot));
  key_ = trace.extents();
  key_.push_back(team_.threads());

  const auto serves = [&](const Program& program) { return covers(program.outputs, outputs); };

  Structure& structure = structure_of(trace);
  ++structure.requests;
  bool deserves_better = false;
  for (Program& program : structure.programs) {
    KnownPlan* known = serves(program) ? program.plans.find(key_) : nullptr;
    if (known == nullptr) continue;
    program.last_used = ++requests_;
    if (known->suits_program || !may_specialise || ++known->runs < kRecurrences)
      return *known->plan;
    deserves_better = true;
  }
  const Words lengths = lengths_of(trace);
  const auto suits = [&](const Program& program) {
    return !program.has_witnesses && are_near(program.lengths, lengths);
  };
  const CompileTimer timer;
  const auto plan = [&](Program& program, const Words& replay) -> const Executable& {
    program.last_used = ++requests_;
    auto [made, kernels_compiled] = program.compiled->plan(replay, team_);
    ++metrics().plans;
    metrics().kernels_compiled += kernels_compiled;
    timer.report(trace, outputs);
    // Taken out first, so that a failure to write it is reported only once.
    if (const std::unique_ptr<ProgramLog> log = std::move(program.log))
      log->finish(trace, *made, replay);
    return *program.plans.insert(key_, {std::move(made), suits(program)}).plan;
  };
  for (Program& program : structure.programs) {
    if (!serves(program) || (deserves_better && !suits(program))) continue;
    if (const std::optional<Words> replay = program.tape.replay(trace.extents()))
      return plan(program, *replay);
  }
  Program& program =
      compile(structure, trace, outputs,
              deserves_better ? std::vector<Words>() : structure.witnesses.meet(trace));
  return plan(program, program.tape.replay(trace.extents()).value());
}

}  // namespace wick
