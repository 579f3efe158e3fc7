#include "device/program_cache.h"

#include <algorithm>

#include "device/background.h"
#include "device/compile_policy.h"
#include "device/metrics.h"
#include "device/program.h"
#include "device/witnesses.h"
#include "support/clock.h"

namespace wick {
namespace {

// Each bound trades memory against compiling again.
constexpr size_t kMostStructures = 512;
constexpr size_t kMostProgramsPerStructure = 16;

using ProgramPointer = std::shared_ptr<CompiledProgram>;

/// Does slow work without the lock, and counts its time.
template <typename Work>
auto compiling(const Work& work) {
  const struct Timer {
    ~Timer() { metrics().compile_seconds += seconds_since(start); }
    Clock::time_point start = Clock::now();
  } timer;
  const DeviceUnlock unlock;
  return work();
}

/// Raises a flag for as long as it lives. Others may wait for it to fall.
class Flagged {
 public:
  explicit Flagged(std::shared_ptr<bool> flag) : flag_(std::move(flag)) { *flag_ = true; }
  ~Flagged() {
    *flag_ = false;
    announce_change();
  }
  Flagged(const Flagged&) = delete;
  Flagged& operator=(const Flagged&) = delete;

 private:
  std::shared_ptr<bool> flag_;
};

}  // namespace

struct ProgramCache::Structure {
  void add(const ProgramPointer& program) {
    if (programs.size() == kMostProgramsPerStructure)
      programs.erase(std::ranges::min_element(programs, {}, &CompiledProgram::last_used));
    programs.push_back(program);
    program->last_used = requests;
  }

  Words first_extents;
  /// They differ in their guards, outputs or hints. The oldest is asked first, so that a later,
  /// more general one displaces none.
  std::vector<ProgramPointer> programs;
  Witnesses witnesses;
  int64_t requests = 0;
  /// Whether a new program is on its way, which may well serve other shapes too.
  bool is_compiling = false;
  /// Whether the background has a task for it, and how long that was expected to take.
  bool is_deferred = false;
  double deferred_seconds = 0;
  /// The next compile is then the caller's, who will see the error.
  bool has_failed_in_background = false;
  bool may_assume = true;
};

/// A request that found no plan, or only one that it has outgrown.
class ProgramCache::Miss {
 public:
  Miss(const ProgramCache& cache, std::shared_ptr<Structure> structure, const Trace& trace,
       const Terms& terms, std::shared_ptr<const Executable> outgrown)
      : backend_(cache.backend_),
        host_(cache.host_),
        fixes_shapes_(cache.fixes_shapes_),
        structure_(std::move(structure)),
        trace_(trace),
        terms_(terms),
        outputs_(cache.outputs_),
        key_(cache.key_),
        outgrown_(std::move(outgrown)) {}

  /// Nothing if it has waited for another thread's compile, and must be looked up again.
  std::optional<Found> serve() {
    if (structure_->is_deferred && would_defer(structure_->deferred_seconds))
      return Found{outgrown_};
    for (const ProgramPointer& program : structure_->programs) {
      if (!program->covers(outputs_) || (outgrown_ && !program->suits(trace_, threads()))) continue;
      if (const std::optional<Words> replay = program->tape.replay(trace_.extents()))
        return plan(ProgramPointer(program), *replay, false);
    }
    if (!structure_->is_compiling) return compile();
    if (would_defer(seconds_to_compile(trace_))) return Found{outgrown_};
    wait_until([&] { return !structure_->is_compiling; });
    return std::nullopt;
  }

 private:
  int threads() const { return static_cast<int>(key_.back()); }

  std::shared_ptr<Flagged> raise(bool Structure::*flag) const {
    return std::make_shared<Flagged>(std::shared_ptr<bool>(structure_, &(*structure_.*flag)));
  }

  bool would_defer(double seconds) const {
    return terms_.may_defer && !structure_->has_failed_in_background &&
           is_worth_deferring(seconds, outgrown_ ? 0 : terms_.seconds_without) &&
           !host_.is_deterministic() && !observer()->follows_compiles();
  }

  /// Returns whether the work has gone to the background. A later request finds what it leaves.
  bool defer(double seconds, const std::function<void(Team&)>& work) const {
    if (structure_->is_deferred) return false;
    structure_->deferred_seconds = seconds;
    return run_in_background(
        host_, [work, structure = structure_, flag = raise(&Structure::is_deferred)](Team& team) {
          try {
            work(team);
          } catch (...) {
            structure->has_failed_in_background = true;
          }
        });
  }

  static int64_t finish(const Backend::Planned& planned, Team& team) {
    if (planned.missing_kernels == 0) return 0;
    const int64_t kernels = compiling([&] { return planned.finish(team); });
    metrics().kernels_compiled += kernels;
    return kernels;
  }

  Found compile() {
    const auto source = std::make_shared<const Source>(Source{
        trace_, outputs_, threads(), structure_->first_extents,
        outgrown_ || fixes_shapes_ ? std::vector<Words>() : structure_->witnesses.meet(trace_),
        observer()->log_for(trace_), structure_->may_assume});
    auto make = [&backend = backend_, structure = structure_, source,
                 flag = raise(&Structure::is_compiling)]() {
      ProgramPointer program =
          compiling([&] { return std::make_shared<CompiledProgram>(backend, *source); });
      structure->add(program);
      return program;
    };
    const auto whole = [make, source](Team& team) {
      const ProgramPointer program = make();
      const Words replay = program->tape.replay(source->trace.extents()).value();
      finish(compiling([&] { return program->compiled->plan(replay, source->threads); }), team);
    };
    if (const double seconds = seconds_to_compile(trace_);
        !source->log && would_defer(seconds) && defer(seconds, whole)) {
      ++metrics().compiles;
      observer()->note({trace_, outputs_, true, 0, 0});
      return {outgrown_};
    }
    const ProgramPointer program = make();
    ++metrics().compiles;
    return plan(program, program->tape.replay(trace_.extents()).value(), true);
  }

  Found plan(const ProgramPointer& program, const Words& replay, bool is_new_program) {
    program->last_used = structure_->requests;
    const Backend::Planned planned =
        compiling([&] { return program->compiled->plan(replay, threads()); });
    if (const double seconds = seconds_to_compile_kernels(planned.missing_kernels);
        !is_new_program && !program->log && would_defer(seconds) &&
        defer(seconds, [program, planned](Team& team) { finish(planned, team); })) {
      return {outgrown_};
    }
    const int64_t kernels = finish(planned, host_);
    const KnownPlan* known = program->plans.find(key_);
    if (known == nullptr) {
      known = &program->plans.insert(key_, {planned.executable, program->suits(trace_, threads())});
      ++metrics().plans;
    }
    Found found{known->plan, known->suits_program || !terms_.may_specialise};
    observer()->note({trace_, outputs_, is_new_program, kernels, seconds_since(start_)});
    // Taken out first, so that a failure to write it is reported only once.
    if (const std::shared_ptr<ProgramLog> log = std::move(program->log))
      compiling([&] { log->finish(trace_, *planned.executable, replay); });
    return found;
  }

  Backend& backend_;
  Host& host_;
  bool fixes_shapes_;
  std::shared_ptr<Structure> structure_;
  const Trace& trace_;
  const Terms& terms_;
  std::vector<bool> outputs_;
  Words key_;
  std::shared_ptr<const Executable> outgrown_;
  Clock::time_point start_ = Clock::now();
};

ProgramCache::ProgramCache(Runner& runner)
    : backend_(runner.backend()),
      host_(runner.host()),
      fixes_shapes_(runner.accelerator() != nullptr),
      structures_(kMostStructures) {}

int64_t ProgramCache::requests_for(const Trace& trace) {
  const std::shared_ptr<Structure>* known = structures_.find(trace.structure());
  return known != nullptr ? (*known)->requests : 0;
}

void ProgramCache::stop_assuming(const Trace& trace) {
  std::shared_ptr<Structure>* known = structures_.find(trace.structure());
  if (known == nullptr || !(*known)->may_assume) return;
  // A new one, as other threads may be compiling for the old.
  const int64_t requests = (*known)->requests;
  *known = std::make_shared<Structure>(
      Structure{.first_extents = trace.extents(), .requests = requests, .may_assume = false});
}

ProgramCache::Found ProgramCache::plan_for(const DeviceTrace& trace, const Terms& terms) {
  const std::shared_ptr<Structure>* known = structures_.find(trace.structure());
  const std::shared_ptr<Structure> structure =
      known != nullptr
          ? *known
          : structures_.insert(trace.structure(),
                               std::make_shared<Structure>(Structure{trace.extents()}));
  ++structure->requests;
  while (true) {
    outputs_.clear();
    for (int slot = 0; slot < count(trace.slots()); ++slot)
      outputs_.push_back(trace.is_output(slot));
    key_ = trace.extents();
    key_.push_back(host_.threads());
    std::shared_ptr<const Executable> outgrown;
    for (const ProgramPointer& program : structure->programs) {
      KnownPlan* plan = program->covers(outputs_) ? program->plans.find(key_) : nullptr;
      if (plan == nullptr) continue;
      program->last_used = structure->requests;
      const bool is_final = plan->suits_program || !terms.may_specialise;
      if (is_final || ++plan->runs < kRecurrences) return {plan->plan, is_final};
      outgrown = plan->plan;
    }
    if (std::optional<Found> found =
            Miss(*this, structure, trace, terms, std::move(outgrown)).serve())
      return std::move(*found);
  }
}

}  // namespace wick
