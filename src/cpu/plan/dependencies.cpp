#include "cpu/plan/dependencies.h"

#include <algorithm>

namespace wick {

Dependencies::Dependencies(const Schedule& schedule)
    : lifetimes(schedule.buffers.size()), first_writes(schedule.buffers.size(), kNoStep) {
  std::vector<int> last_writes(schedule.buffers.size(), -1);
  for (int position = 0; position < count(schedule.steps); ++position) {
    const Step& step = schedule.steps[position];
    const std::vector<Use> uses = uses_of(step);
    int& conflict = conflicts.emplace_back(-1);
    for (const Use& use : uses)
      conflict =
          std::max(conflict, use.writes ? lifetimes[use.buffer].last : last_writes[use.buffer]);
    for (const Use& use : uses) {
      Lifetime& lifetime = lifetimes[use.buffer];
      lifetime.last = position;
      if (lifetime.first < 0) lifetime.first = position;
      if (!use.writes) continue;
      last_writes[use.buffer] = position;
      first_writes[use.buffer] = std::min(first_writes[use.buffer], position);
    }
    // What is saved may be written back.
    if (const auto* save = std::get_if<Save>(&step))
      first_writes[save->target.buffer] = std::min(first_writes[save->target.buffer], position);
    if (const int parameters = parameters_read(step, schedule);
        parameters > count(first_parameter_uses))
      first_parameter_uses.resize(parameters, position);
  }
}

}  // namespace wick
