#include "cpu/plan/planner.h"

#include <algorithm>
#include <utility>

#include "cpu/kernels/generators.h"
#include "cpu/plan/interludes.h"
#include "cpu/plan/labels.h"
#include "runtime/memory.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

// Trades a copy in each run for what survives a failure. Running statistics, which a network
// overwrites between its library calls, are smaller than this.
constexpr int64_t kLargestBackup = int64_t{32} << 10;

Shape distinct(Shape extents) {
  const auto before = [](const Extent& a, const Extent& b) { return a.identity() < b.identity(); };
  const auto same = [](const Extent& a, const Extent& b) { return a.identity() == b.identity(); };
  std::sort(extents.begin(), extents.end(), before);
  extents.erase(std::unique(extents.begin(), extents.end(), same), extents.end());
  return extents;
}

/// Nothing if the buffer does not outlive a run.
std::optional<Port> port_for(const Buffer& buffer, int id, int64_t bytes) {
  using enum Port::Role;
  if (buffer.kind == Kind::Kept) return Port{Kept, id, buffer.recipe, bytes};
  if (buffer.kind == Kind::Parameters) return Port{Parameters, id, 0, bytes};
  if (buffer.storage < 0) return std::nullopt;
  return Port{buffer.kind == Kind::Existing   ? Existing
              : buffer.kind == Kind::Computed ? Fresh
                                              : Returned,
              id, buffer.storage, bytes};
}

const Callback* callback_of(const Phase& phase) { return std::get_if<Callback>(phase.then.get()); }

int64_t peak_of_returned(const std::vector<Phase>& phases, const Words& bytes) {
  int64_t live = 0;
  int64_t peak = 0;
  for (const Phase& phase : phases) {
    if (const Callback* callback = callback_of(phase)) {
      for (const Binding& result : callback->call.results) live += bytes[result.buffer];
    }
    peak = std::max(peak, live);
    for (const int id : phase.expired) live -= bytes[id];
  }
  return peak;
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

Planner::Planner(const Schedule& schedule, const Target& target, KernelCache& cache)
    : schedule_(&schedule),
      target_(target),
      cache_(&cache),
      lifetimes_(schedule.buffers.size()),
      is_written_(schedule.buffers.size()) {
  Shape& all = everything_.extents;
  int phase = 0;
  for (const Step& step : schedule.steps) {
    for (const Use& use : uses_of(step)) {
      Lifetime& lifetime = lifetimes_[use.buffer];
      lifetime.last = count(steps_);
      if (lifetime.first < 0) lifetime.first = lifetime.last;
      if (use.writes) is_written_[use.buffer] = true;
    }
    PlannedStep& planned = steps_.emplace_back(PlannedStep{{distinct(extents_of(step))}});
    all.insert(all.end(), planned.watch.extents.begin(), planned.watch.extents.end());
    if (is_kernel(step)) planned.label = std::make_shared<KernelLabel>(label_of(step));
    phase_of_.push_back(is_kernel(step) ? phase : phase++);
  }
  for (const Buffer& buffer : schedule.buffers) all.push_back(buffer.elements);
  for (const Output& output : schedule.private_outputs)
    all.insert(all.end(), output.transposed.begin(), output.transposed.end());
  for (const Schedule& recipe : schedule.recipes) {
    const Shape& extents = recipes_.emplace_back(recipe, target, cache).everything_.extents;
    all.insert(all.end(), extents.begin(), extents.end());
  }
  all = distinct(std::move(all));
}

Backend::Planned Planner::plan(const Words& replay, int threads, Team& team) {
  try {
    KernelBatch batch(*cache_);
    std::shared_ptr<const Plan> plan = plan_steps(replay, threads, batch);
    return {std::move(plan), batch.compile(team)};
  } catch (...) {
    // Its steps may refer to kernels that have no code.
    *this = Planner(*schedule_, target_, *cache_);
    throw;
  }
}

std::shared_ptr<const Plan> Planner::plan_steps(const Words& replay, int threads,
                                                KernelBatch& batch) {
  if (!everything_.has_changed(replay, threads)) return last_;
  const auto plan = std::make_shared<Plan>();
  plan->schedule = schedule_;
  plan->machine = {target_, threads};
  Image& image = plan->image;
  image.phases.emplace_back();
  for (int position = 0; position < count(steps_); ++position) {
    PlannedStep& step = steps_[position];
    if (step.watch.has_changed(replay, threads)) plan_step(position, replay, threads, batch);
    Phase& phase = image.phases.back();
    if (step.interlude) {
      phase.then = step.interlude;
      image.phases.emplace_back();
      continue;
    }
    phase.kernels.push_back(step.call);
    phase.is_parallel |= step.call->is_parallel;
    image.workspace_bytes = std::max(image.workspace_bytes, step.call->workspace_bytes);
  }
  place_buffers(image, replay);
  for (const Output& output : schedule_->private_outputs) {
    plan->private_outputs.push_back(
        {output.storage, output.transposed[0].in(replay), output.transposed[1].in(replay)});
  }
  for (Planner& recipe : recipes_)
    plan->recipes.push_back(recipe.plan_steps(replay, threads, batch));
  // One number for the whole description, as every run compares it for every weight.
  if (schedule_->is_recipe) plan->identity = cache_->serial_of(describe(image));
  return last_ = plan;
}

void Planner::plan_step(int position, const Words& replay, int threads, KernelBatch& batch) {
  const Step& step = schedule_->steps[position];
  PlannedStep& planned = steps_[position];
  if (!is_kernel(step)) {
    planned.interlude = std::make_shared<Interlude>(interlude_of(*schedule_, position, replay));
    return;
  }
  const kernels::Machine machine{target_, threads};
  kernels::Launch launch = kernels::plan_kernel(step, replay, machine);
  std::shared_ptr<const CompiledKernel> kernel = batch.request(launch, planned.label->name);
  planned.serial = kernel->serial;
  planned.call = std::make_shared<KernelCall>(
      KernelCall{.code = std::move(kernel),
                 .arguments = std::move(launch.arguments),
                 .tasks = launch.tasks,
                 .is_parallel = launch.is_parallel(machine),
                 .is_long = launch.is_long(machine),
                 .workspace_bytes = round_up(launch.workspace_bytes, kAlignment),
                 .label = planned.label,
                 .extents = extents_to_show(step, replay),
                 .bytes = traffic_of(step, *schedule_, replay),
                 .operations = launch.operations});
}

void Planner::place_buffers(Image& image, const Words& replay) const {
  // A library's kernel takes scratch memory that no plan foresees, and so may always fail.
  const bool needs_backups = std::ranges::any_of(image.phases, callback_of);
  image.interface.buffers = count(lifetimes_);
  std::vector<Lifetime> lifetimes = lifetimes_;
  Words bytes(lifetimes.size());
  for (int id = 0; id < count(lifetimes); ++id) {
    if (lifetimes[id].first < 0) continue;
    const Buffer& buffer = schedule_->buffers[id];
    bytes[id] = size_of(buffer.dtype) * buffer.elements.in(replay);
    if (buffer.kind == Kind::Computed) lifetimes[id].bytes = bytes[id];
    lifetimes[id].is_output = buffer.storage >= 0;
    if (const std::optional<Port> port = port_for(buffer, id, bytes[id])) {
      image.interface.ports.push_back(*port);
      if (needs_backups && buffer.kind == Kind::Existing && is_written_[id] &&
          bytes[id] <= kLargestBackup)
        image.backups.push_back(*port);
    } else if (buffer.kind == Kind::Computed) {
      image.temporaries.push_back({id});
    } else {
      image.phases[phase_of_[lifetimes[id].last]].expired.push_back(id);
    }
  }
  const ArenaPlan arena = plan_arena(lifetimes);
  for (auto& [buffer, lender, offset] : image.temporaries) {
    lender = arena.lenders[buffer];
    offset = arena.offsets[buffer];
  }
  image.arena_bytes = arena.bytes;
  image.returned_bytes = peak_of_returned(image.phases, bytes);
}

/// Of a recipe, which has only kernels.
Words Planner::describe(const Image& image) const {
  Words description;
  for (const Port& port : image.interface.ports)
    description.insert(description.end(), {port.buffer, static_cast<int64_t>(port.role)});
  for (const PlannedStep& step : steps_) {
    description.push_back(-step.serial);
    append_list(description, step.call->arguments);
  }
  return description;
}

}  // namespace wick
