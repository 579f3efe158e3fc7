// Makes the plans of one schedule.
#pragma once

#include "cpu/plan/arena.h"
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
    std::shared_ptr<const CompiledKernel> kernel;
    std::shared_ptr<const Interlude> interlude;

    bool lacks_code() const { return kernel && !kernel->is_loaded; }
  };

  std::shared_ptr<const Plan> plan_steps(const Words& replay, int threads, KernelBatch& batch);
  void plan_step(int position, const Words& replay, int threads, KernelBatch& batch);
  /// Gives, by step, the last one that it must wait for, or -1.
  std::vector<int> place_buffers(Image& image, const Words& replay, int threads) const;
  void note_uses(int position, std::vector<int>& last_writes);
  bool lacks_code() const;
  Words describe(const Image& image) const;

  const Schedule* schedule_;
  Target target_;
  KernelCache* cache_;
  // By buffer.
  std::vector<Lifetime> lifetimes_;
  std::vector<int> first_writes_;
  // By step.
  std::vector<PlannedStep> steps_;
  std::vector<int> phase_of_;
  /// The last step that writes what this one uses, or uses what it writes, or -1.
  std::vector<int> last_conflicts_;
  std::vector<int> first_parameter_uses_;
  std::vector<Planner> recipes_;
  Watch everything_;
  std::shared_ptr<const Plan> last_;
};

}  // namespace wick
