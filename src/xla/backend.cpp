#include "xla/backend.h"

#include "support/environment.h"
#include "support/error.h"
#include "xla/passes/pipeline.h"
#include "xla/plan.h"
#include "xla/plugins.h"

namespace wick::xla {
namespace {

/// Its guards admit only one set of the extents that matter, so it has one plan.
class FixedProgram final : public Backend::Program {
 public:
  explicit FixedProgram(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  Backend::Planned plan(const Words&, int) override {
    std::vector<KernelPointer> missing;
    for (const Step& step : plan_->steps) {
      if (step.launch && !step.launch->kernel->is_loaded()) missing.push_back(step.launch->kernel);
    }
    return {plan_, count(missing), [missing, &accelerator = plan_->accelerator](Team&) {
              int64_t compiled = 0;
              for (const KernelPointer& kernel : missing) compiled += accelerator.load(*kernel);
              return compiled;
            }};
  }

 private:
  std::shared_ptr<const Plan> plan_;
};

class XlaBackend final : public RemoteBackend {
 public:
  XlaBackend(const Settings& settings, Precision precision)
      : accelerator_(settings), precision_(precision) {}

  std::unique_ptr<Program> compile(Graph graph, const StorageFacts&, int,
                                   const StageLog& log) override {
    graph = run_passes(std::move(graph), xla_passes(), log);
    verify(graph);
    return std::make_unique<FixedProgram>(
        std::make_shared<const Plan>(accelerator_, graph, precision_, log));
  }

  std::string description() override { return accelerator_.client().description(); }
  void drain() override { accelerator_.client().drain(); }

 private:
  Accelerator accelerator_;
  Precision precision_;
};

}  // namespace

std::unique_ptr<RemoteBackend> start_backend(const std::string& target,
                                             const std::vector<std::string>& folders,
                                             const std::string& processor,
                                             const std::string& cache) {
  const std::string tf32 = environment("WICK_TF32");
  if (!tf32.empty() && tf32 != "0" && tf32 != "1")
    fail("WICK_TF32 must be 0 or 1, not '", tf32, "'");
  const Settings settings{find_plugin(target, folders), processor, cache,
                          environment("WICK_SPECIMENS")};
  try {
    return std::make_unique<XlaBackend>(settings,
                                        tf32 == "1" ? Precision::Reduced : Precision::Full);
  } catch (const NoDevice& error) {
    throw Error(text(error.what(), ". ", advice_on_device(target)));
  }
}

}  // namespace wick::xla
