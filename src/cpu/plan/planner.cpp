#include "cpu/plan/planner.h"

#include <algorithm>
#include <utility>

#include "device/metrics.h"
#include "inspect/profile.h"
#include "support/lru.h"

namespace wick {
namespace {

// Forgetting one only makes a later plan prepare its weights again.
constexpr size_t kMostIdentities = 4096;

/// One number for the whole description, as every run compares it for every weight.
Words interned(Words description) {
  static auto* known = new Lru<int64_t>(kMostIdentities);
  static int64_t last = 0;
  const int64_t* found = known->find(description);
  return {found != nullptr ? *found : known->insert(std::move(description), ++last)};
}

Words identity_of(const Plan& plan) {
  Words identity;
  for (const int buffer : plan.buffers) {
    identity.insert(identity.end(),
                    {buffer, static_cast<int64_t>(plan.schedule->buffers[buffer].kind)});
  }
  for (const auto& call : plan.phases[0].kernels) {
    identity.push_back(-call->kernel->serial);
    append_list(identity, call->arguments);
  }
  return interned(std::move(identity));
}

Shape distinct(Shape extents) {
  const auto before = [](const Extent& a, const Extent& b) { return a.identity() < b.identity(); };
  const auto same = [](const Extent& a, const Extent& b) { return a.identity() == b.identity(); };
  std::sort(extents.begin(), extents.end(), before);
  extents.erase(std::unique(extents.begin(), extents.end(), same), extents.end());
  return extents;
}

std::shared_ptr<const KernelCall> plan_call(const Step& step, const Schedule& schedule,
                                            const Words& replay, const kernels::Machine& machine,
                                            KernelBatch& batch) {
  kernels::Launch launch = kernels::plan_kernel(step, replay, machine);
  return std::make_shared<KernelCall>(
      KernelCall{batch.request(launch, step), std::move(launch.arguments), launch.tasks,
                 launch.is_parallel(machine), launch.is_long(machine),
                 round_up(launch.workspace_bytes, kAlignment), &step, extents_to_show(step, replay),
                 traffic_of(step, schedule, replay), launch.operations});
}

std::shared_ptr<const Save> plan_save(Save save, const Words& replay) {
  const auto settle = [&](Access& access) {
    View& view = access.view;
    view.offset = view.offset.in(replay);
    for (Shape* list : {&view.shape, &view.strides, &access.index_strides, &access.index_bounds}) {
      for (Extent& extent : *list) extent = extent.in(replay);
    }
  };
  settle(save.target);
  for (Access& index : save.indices) settle(index);
  return std::make_shared<Save>(std::move(save));
}

}  // namespace

bool Planner::Watch::has_changed(const Words& replay, int threads) {
  values.resize(extents.size() + 1);
  bool changed = std::exchange(values.back(), threads) != threads;
  for (int i = 0; i < count(extents); ++i) {
    const int64_t value = extents[i].in(replay);
    changed |= std::exchange(values[i], value) != value;
  }
  return changed;
}

Planner::Planner(const Schedule& schedule)
    : schedule_(&schedule), lifetimes_(schedule.buffers.size()) {
  Shape& all = everything_.extents;
  for (const Step& step : schedule.steps) {
    for (const Use& use : uses_of(step)) {
      Lifetime& lifetime = lifetimes_[use.buffer];
      lifetime.last = count(steps_);
      if (lifetime.first < 0) lifetime.first = lifetime.last;
    }
    const Shape& extents =
        steps_.emplace_back(PlannedStep{{distinct(extents_of(step))}}).watch.extents;
    all.insert(all.end(), extents.begin(), extents.end());
  }
  for (const Buffer& buffer : schedule.buffers) all.push_back(buffer.elements);
  for (const Output& output : schedule.private_outputs)
    all.insert(all.end(), output.transposed.begin(), output.transposed.end());
  for (const Schedule& recipe : schedule.recipes) {
    const Shape& extents = recipes_.emplace_back(recipe).everything_.extents;
    all.insert(all.end(), extents.begin(), extents.end());
  }
  all = distinct(std::move(all));
}

std::shared_ptr<const Plan> Planner::plan(const Words& replay, const kernels::Machine& machine,
                                          Host& host) {
  try {
    KernelBatch batch;
    std::shared_ptr<const Plan> plan = plan_steps(replay, machine, batch);
    batch.compile(host);
    ++metrics().plans;
    return plan;
  } catch (...) {
    *this = Planner(*schedule_);  // Its steps may refer to kernels that have no code.
    throw;
  }
}

std::shared_ptr<const Plan> Planner::plan_steps(const Words& replay,
                                                const kernels::Machine& machine,
                                                KernelBatch& batch) {
  if (!everything_.has_changed(replay, machine.threads)) return last_;
  Plan plan{.schedule = schedule_, .phases = {Phase{}}};
  std::vector<int> phase_of;
  for (const Step& step : schedule_->steps) {
    PlannedStep& planned = steps_[phase_of.size()];
    phase_of.push_back(count(plan.phases) - 1);
    Phase& phase = plan.phases.back();
    if (!is_kernel(step)) {
      const auto* save = std::get_if<Save>(&step);
      if (save != nullptr && planned.watch.has_changed(replay, machine.threads))
        planned.save = plan_save(*save, replay);
      phase.then = &step;
      phase.save = planned.save;
      plan.phases.emplace_back();
      continue;
    }
    if (planned.watch.has_changed(replay, machine.threads))
      planned.call = plan_call(step, *schedule_, replay, machine, batch);
    phase.kernels.push_back(planned.call);
    phase.is_parallel |= planned.call->is_parallel;
    plan.workspace_bytes = std::max(plan.workspace_bytes, planned.call->workspace_bytes);
  }
  place_buffers(plan, replay, phase_of);
  for (const Output& output : schedule_->private_outputs)
    plan.private_layouts.push_back(
        {output.transposed[0].in(replay), output.transposed[1].in(replay)});
  for (Planner& recipe : recipes_)
    plan.recipes.push_back(recipe.plan_steps(replay, machine, batch));
  if (schedule_->is_recipe) plan.identity = identity_of(plan);
  return last_ = std::make_shared<Plan>(std::move(plan));
}

void Planner::place_buffers(Plan& plan, const Words& replay,
                            const std::vector<int>& phase_of) const {
  std::vector<Lifetime> lifetimes = lifetimes_;
  for (int id = 0; id < count(schedule_->buffers); ++id) {
    const Buffer& buffer = schedule_->buffers[id];
    plan.bytes.push_back(size_of(buffer.dtype) * buffer.elements.in(replay));
    if (lifetimes[id].first < 0) continue;
    plan.buffers.push_back(id);
    if (buffer.kind == Buffer::Kind::Computed) lifetimes[id].bytes = plan.bytes[id];
    lifetimes[id].is_output = buffer.storage >= 0;
    if (buffer.kind == Buffer::Kind::Returned && buffer.storage < 0)
      plan.phases[phase_of[lifetimes[id].last]].expired.push_back(id);
  }
  plan.arena = plan_arena(lifetimes);
}

}  // namespace wick
