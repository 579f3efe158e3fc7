#include "export/recipes.h"

#include <numeric>

#include "cpu/plan/planner.h"
#include "support/error.h"

namespace wick::exporting {
namespace {

// Panels are padded to whole widths, and have sums of their columns beside them.
constexpr double kLargestGrowth = 1.125;
constexpr int64_t kNegligibleBytes = int64_t{16} << 10;

}  // namespace

int Recipes::add(const Schedule& schedule, const Words& replay, const Target& target) {
  Recipe recipe{schedule, replay, target};
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.kind == Buffer::Kind::Existing)
      recipe.reads.insert(buffer.storage - source_.first_weight());
    if (buffer.storage == Schedule::kKeptStorage)
      recipe.bytes = buffer.elements.in(replay)*size_of(buffer.dtype);
  }
  const auto [number, is_new] = numbers_.try_emplace(text(recipe.bytes, '\n', schedule), size());
  if (is_new) recipes_.push_back(std::move(recipe));
  return number->second;
}

void Recipes::choose(const std::vector<bool>& is_read, const Words& weight_bytes) {
  // Weights that a recipe reads together share their fate.
  std::vector<int> parents(is_read.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto group_of = [&](int weight) {
    while (parents[weight] != weight) weight = parents[weight] = parents[parents[weight]];
    return weight;
  };
  for (const Recipe& recipe : recipes_) {
    for (const int weight : recipe.reads)
      parents[group_of(weight)] = group_of(*recipe.reads.begin());
  }
  // By group: the most that its results may take.
  std::vector<double> room(parents.size(), kNegligibleBytes);
  for (int weight = 0; weight < count(parents); ++weight) {
    if (!is_read[weight])
      room[group_of(weight)] += kLargestGrowth * static_cast<double>(weight_bytes[weight]);
  }
  for (const Recipe& recipe : recipes_)
    room[group_of(*recipe.reads.begin())] -= static_cast<double>(recipe.bytes);
  for (Recipe& recipe : recipes_) recipe.is_stored = room[group_of(*recipe.reads.begin())] >= 0;
}

Memory Recipes::result_of(int number, KernelCache& kernels, Team& team) const {
  const Recipe& recipe = recipes_[number];
  Planner planner(recipe.schedule, recipe.target, kernels);
  const Backend::Planned planned = planner.plan(recipe.replay, team.threads());
  planned.finish(team);
  Memory result = allocate(recipe.bytes);
  Buffers buffers;
  buffers.reset(planned.executable->interface().buffers);
  for (const Port& port : planned.executable->interface().ports) {
    buffers.own(port.buffer, port.role == Port::Role::Fresh
                                 ? result
                                 : source_.weights[port.number - source_.first_weight()].elements);
  }
  Context context(team);
  if (const Outcome outcome = planned.executable->run(buffers, context); outcome.error)
    std::rethrow_exception(outcome.error);
  return result;
}

}  // namespace wick::exporting
