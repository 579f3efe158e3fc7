#include "cpu/plan/interludes.h"

#include "cpu/kernels/space.h"

namespace wick {
namespace {

Words values_in(const Shape& extents, const Words& replay) {
  return hints_of(kernels::extents_at(extents, replay));
}

Footprint footprint_of(const Save& save, const Schedule& schedule, const Words& replay) {
  const Access& target = save.target;
  Footprint footprint{target.buffer, size_of(schedule.buffers[target.buffer].dtype),
                      target.view.offset.in(replay), values_in(target.view.shape, replay),
                      values_in(target.view.strides, replay)};
  for (int i = 0; i < count(save.indices); ++i) {
    const Access& index = save.indices[i];
    footprint.indices.push_back(
        {index.buffer, index.view.offset.in(replay), values_in(index.view.strides, replay),
         target.index_strides[i].in(replay), target.index_bounds[i].in(replay)});
  }
  return footprint;
}

Callback callback_of(const Schedule& schedule, int position) {
  const auto exists = [&](int buffer) {
    return schedule.buffers[buffer].kind == Buffer::Kind::Existing;
  };
  Callback callback{std::get<LibraryCall>(schedule.steps[position])};
  for (const Binding& write : callback.call.writes) {
    if (position <= schedule.last_fallible && exists(write.buffer)) callback.saved.push_back(write);
  }
  for (int at = position; at > schedule.last_fallible; --at) {
    if (at < position && std::holds_alternative<LibraryCall>(schedule.steps[at])) break;
    for (const Use& use : uses_of(schedule.steps[at])) {
      if (use.writes && exists(use.buffer)) callback.overwritten.push_back(use.buffer);
    }
  }
  return callback;
}

}  // namespace

Interlude interlude_of(const Schedule& schedule, int position, const Words& replay) {
  const Step& step = schedule.steps[position];
  if (const auto* save = std::get_if<Save>(&step)) return footprint_of(*save, schedule, replay);
  if (const auto* check = std::get_if<Check>(&step)) return *check;
  return callback_of(schedule, position);
}

}  // namespace wick
