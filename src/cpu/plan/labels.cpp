#include "cpu/plan/labels.h"

namespace wick {

std::vector<std::string_view> origins_of(const Step& step) {
  if (const auto* group = std::get_if<Group>(&step)) {
    Nest all({});
    for (const Nest& member : group->members) {
      for (const std::string_view origin : member.origins) all.add_origin(origin);
    }
    return all.origins;
  }
  const auto* nest = std::get_if<Nest>(&step);
  return nest != nullptr ? nest->origins : std::vector{std::get<Routine>(step).origin};
}

KernelLabel label_of(const Step& step) {
  const std::vector origins = origins_of(step);
  const std::string_view prefix = std::holds_alternative<Group>(step) ? "group_" : "";
  return {std::string(prefix) + kernel_name(origins), {origins.begin(), origins.end()}};
}

Words extents_to_show(const Step& step, const Words& replay) {
  if (const auto* group = std::get_if<Group>(&step))
    return extents_to_show(group->members.back(), replay);
  Shape shape;
  if (const auto* nest = std::get_if<Nest>(&step)) {
    shape = joined(nest->domain, nest->contraction ? nest->contraction->depth : Shape{});
  } else {
    const auto& routine = std::get<Routine>(step);
    shape = routine.op == Op::Loop ? routine.shape : routine.operands[0].view.shape;
    // The second operand adds the outputs, or the keys.
    if (routine.op != Op::Sort && routine.op != Op::Loop)
      shape.push_back(routine.operands[1].view.shape[routine.op == Op::WinogradGradient ? 3 : 2]);
  }
  Words extents;
  for (const Extent& extent : shape) {
    if (extent.in(replay) != 1) extents.push_back(extent.in(replay));
  }
  return extents;
}

Traffic traffic_of(const Step& step, const Schedule& schedule, const Words& replay) {
  const auto* nest = std::get_if<Nest>(&step);
  Traffic traffic;
  for (const Use& use : uses_of(step)) {
    const Buffer& buffer = schedule.buffers[use.buffer];
    int64_t elements = buffer.elements.in(replay);
    if (nest != nullptr && (use.access >= 0 || !nest->contraction)) {
      int64_t visits = 1;
      for (int axis = 0; axis < count(nest->domain); ++axis) {
        const bool moves =
            use.access < 0 || nest->accesses[use.access].view.strides[axis].in(replay) != 0;
        if (moves) visits *= nest->domain[axis].in(replay);
      }
      elements = std::min(elements, visits);
    }
    const int64_t bytes = elements * size_of(buffer.dtype);
    traffic.bytes += bytes;
    if (buffer.kind == Buffer::Kind::Existing || buffer.kind == Buffer::Kind::Kept)
      traffic.lasting_bytes += bytes;
  }
  return traffic;
}

}  // namespace wick
