// Makes the plans of one schedule.
#pragma once

#include "cpu/plan/plan.h"

namespace wick {

/// Text generation needs a new plan for every token, in which few steps differ from the last. So
/// a step is planned again only if one of its own extents has changed.
class Planner {
 public:
  /// The schedule must outlive the planner and its plans.
  explicit Planner(const Schedule& schedule);

  /// Compiles whatever kernels are missing.
  std::shared_ptr<const Plan> plan(const Words& replay, const kernels::Machine& machine,
                                   Host& host);

 private:
  /// The extents that something depends on, and what they were last time.
  struct Watch {
    Shape extents;
    Words values;

    bool has_changed(const Words& replay, int threads);
  };

  struct PlannedStep {
    Watch watch;
    std::shared_ptr<const KernelCall> call;
    std::shared_ptr<const Save> save;
  };

  std::shared_ptr<const Plan> plan_steps(const Words& replay, const kernels::Machine& machine,
                                         KernelBatch& batch);
  void place_buffers(Plan& plan, const Words& replay, const std::vector<int>& phase_of) const;

  const Schedule* schedule_;
  std::vector<Lifetime> lifetimes_;
  std::vector<PlannedStep> steps_;
  std::vector<Planner> recipes_;
  Watch everything_;
  std::shared_ptr<const Plan> last_;
};

}  // namespace wick
