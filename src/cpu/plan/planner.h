// Makes the plans of one schedule.
#pragma once

#include "cpu/plan/dependencies.h"
#include "cpu/plan/kernel_cache.h"
#include "cpu/plan/plan.h"

namespace wick {

/// Text generation needs a new plan for every token, in which few steps differ from the last. So
/// a step is planned again only if one of its own extents has changed.
class Planner {
 public:
  /// The schedule and the cache must outlive the planner.
  Planner(const Schedule& schedule, const Target& target, KernelCache& cache);

  Backend::Planned plan(const Words& replay, int threads);

 private:
  /// The extents that something depends on, and what they were last time.
  struct Watch {
    Shape extents;
    Words values;

    bool has_changed(const Words& replay, int threads);
  };

  struct PlannedStep {
    Watch watch;
    // A kernel has the first three, and any other step the last.
    std::shared_ptr<const KernelLabel> label;
    std::shared_ptr<const KernelCall> call;
    std::vector<std::shared_ptr<const CompiledKernel>> kernels;  // A group has several.
    std::shared_ptr<const Interlude> interlude;

    bool lacks_code() const {
      return std::ranges::any_of(kernels, [](const auto& kernel) { return !kernel->is_loaded; });
    }
  };

  std::shared_ptr<const Plan> plan_steps(const Words& replay, int threads, KernelBatch& batch);
  void plan_step(int position, const Words& replay, int threads, KernelBatch& batch);
  void place_buffers(Image& image, const Words& replay, int threads) const;
  bool lacks_code() const;
  Words describe(const Image& image) const;

  const Schedule* schedule_;
  Target target_;
  KernelCache* cache_;
  Dependencies dependencies_;
  // By step.
  std::vector<PlannedStep> steps_;
  std::vector<int> phase_of_;
  std::vector<Planner> recipes_;
  Watch everything_;
  std::shared_ptr<const Plan> last_;
};

}  // namespace wick
