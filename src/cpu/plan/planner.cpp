#include "cpu/plan/planner.h"

#include <algorithm>
#include <utility>

#include "cpu/plan/groups.h"
#include "cpu/plan/interludes.h"
#include "cpu/plan/labels.h"
#include "cpu/plan/unpack.h"
#include "runtime/layout.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

// Trades a copy in each run for what survives a failure. Running statistics, which a network
// overwrites between its library calls, are smaller than this.
constexpr int64_t kLargestBackup = int64_t{32} << 10;
// A recipe is cut alike for every team, so that threads with other teams share its result.
constexpr int kRecipeThreads = 64;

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
    : schedule_(&schedule), target_(target), cache_(&cache), dependencies_(schedule) {
  Shape& all = everything_.extents;
  int phase = 0;
  for (const Step& step : schedule.steps) {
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

bool Planner::lacks_code() const {
  return std::ranges::any_of(steps_, &PlannedStep::lacks_code) ||
         std::ranges::any_of(recipes_, &Planner::lacks_code);
}

Backend::Planned Planner::plan(const Words& replay, int threads) {
  try {
    KernelBatch batch(*cache_);
    std::shared_ptr<const Plan> plan = plan_steps(replay, threads, batch);
    const int missing = batch.missing();
    return {std::move(plan), missing, std::bind_front(&KernelBatch::compile, std::move(batch))};
  } catch (...) {
    // It may have noted extents whose steps it never planned.
    *this = Planner(*schedule_, target_, *cache_);
    throw;
  }
}

std::shared_ptr<const Plan> Planner::plan_steps(const Words& replay, int threads,
                                                KernelBatch& batch) {
  // An earlier plan may be unfinished. This one must ask for those kernels too.
  if (!everything_.has_changed(replay, threads) && !lacks_code()) return last_;
  const auto plan = std::make_shared<Plan>();
  plan->schedule = schedule_;
  plan->machine = {target_, threads};
  Image& image = plan->image;
  image.phases.emplace_back();
  for (int position = 0; position < count(steps_); ++position) {
    PlannedStep& step = steps_[position];
    if (step.watch.has_changed(replay, threads) || step.lacks_code())
      plan_step(position, replay, threads, batch);
    Phase& phase = image.phases.back();
    if (step.interlude) {
      phase.then = step.interlude;
      image.phases.emplace_back();
      continue;
    }
    phase.kernels.push_back(step.call);
    image.workspace_bytes = std::max(image.workspace_bytes, step.call->workspace_bytes);
  }
  place_buffers(image, replay, threads);
  for (const Output& output : schedule_->private_outputs) {
    plan->private_outputs.push_back(
        {output.storage, output.transposed[0].in(replay), output.transposed[1].in(replay)});
  }
  for (Planner& recipe : recipes_)
    plan->recipes.push_back(recipe.plan_steps(replay, kRecipeThreads, batch));
  // One number for the whole description, as every run compares it for every weight.
  if (schedule_->is_recipe) plan->identity = cache_->serial_of(describe(image));
  if (schedule_->original) plan->original = original_of(*schedule_->original, replay);
  return last_ = plan;
}

void Planner::plan_step(int position, const Words& replay, int threads, KernelBatch& batch) {
  const Step& step = schedule_->steps[position];
  PlannedStep& planned = steps_[position];
  if (!is_kernel(step)) {
    planned.interlude = std::make_shared<Interlude>(interlude_of(*schedule_, position, replay));
    return;
  }
  planned.kernels.clear();
  KernelCall call =
      plan_call(step, *schedule_, replay, {target_, threads}, [&](kernels::Launch& launch) {
        return planned.kernels.emplace_back(batch.request(launch, planned.label->name));
      });
  call.label = planned.label;
  call.extents = extents_to_show(step, replay);
  const Traffic traffic = traffic_of(step, *schedule_, replay);
  call.bytes = traffic.bytes;
  call.lasting_bytes = traffic.lasting_bytes;
  planned.call = std::make_shared<KernelCall>(std::move(call));
}

void Planner::place_buffers(Image& image, const Words& replay, int threads) const {
  // A library's kernel takes scratch memory that no plan foresees, and so may always fail.
  const bool needs_backups = std::ranges::any_of(image.phases, callback_of);
  std::vector<Lifetime> lifetimes = dependencies_.lifetimes;
  image.interface = {count(lifetimes), {}, !needs_backups, dependencies_.first_parameter_uses};
  Words bytes(lifetimes.size());
  for (int id = 0; id < count(lifetimes); ++id) {
    if (lifetimes[id].first < 0) continue;
    const Buffer& buffer = schedule_->buffers[id];
    bytes[id] = size_of(buffer.dtype) * buffer.elements.in(replay);
    if (buffer.kind == Kind::Computed) lifetimes[id].bytes = bytes[id];
    lifetimes[id].is_output = buffer.storage >= 0;
    if (std::optional<Port> port = port_for(buffer, id, bytes[id])) {
      port->first_use = lifetimes[id].first;
      port->first_write = dependencies_.first_writes[id];
      image.interface.ports.push_back(*port);
      if (needs_backups && buffer.kind == Kind::Existing && port->first_write != kNoStep &&
          bytes[id] <= kLargestBackup)
        image.backups.push_back(*port);
    } else if (buffer.kind == Kind::Computed) {
      image.temporaries.push_back({id});
    } else {
      image.phases[phase_of_[lifetimes[id].last]].expired.push_back(id);
    }
  }
  image.returned_bytes = peak_of_returned(image.phases, bytes);
  lay_out(image, lifetimes, dependencies_.conflicts, threads);
}

/// Of a recipe, which has only kernels.
Words Planner::describe(const Image& image) const {
  Words description;
  for (const Port& port : image.interface.ports)
    description.insert(description.end(), {port.buffer, static_cast<int64_t>(port.role)});
  for (const PlannedStep& step : steps_) {
    description.push_back(-step.kernels[0]->serial);
    append_list(description, step.call->arguments);
  }
  return description;
}

}  // namespace wick
