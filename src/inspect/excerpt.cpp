#include "inspect/excerpt.h"

namespace wick {
namespace {

void append(Trace& trace, const std::vector<Argument>& arguments, const std::vector<int>& slots) {
  using Kind = Argument::Kind;
  for (const Argument& argument : arguments) {
    switch (argument.kind) {
      case Kind::Tensor:
        trace.tensor(slots[argument.storage], hints_of(argument.view.shape),
                     hints_of(argument.view.strides), argument.view.offset.hint(),
                     argument.is_written);
        break;
      case Kind::Scalar:
        trace.scalar({argument.dtype, argument.bits}, argument.form, argument.parameter < 0);
        break;
      case Kind::Extent:
        trace.extent(argument.extent.hint());
        break;
      case Kind::Text:
        trace.text(argument.text);
        break;
      case Kind::List:
        trace.plain(Kind::List, count(argument.items));
        append(trace, argument.items, slots);
        break;
      default:
        trace.plain(argument.kind, argument.bits);
    }
  }
}

}  // namespace

Excerpt excerpt(const Trace& trace, Range range, const std::function<bool(int)>& exists) {
  Excerpt part;
  std::vector<int> slots(trace.slots().size(), -1);
  for (int position = range.begin; position < range.end; ++position) {
    const Instruction instruction = trace.decode(position);
    for (const Argument* tensor : tensors_around(instruction)) {
      const int origin = tensor->storage;
      if (slots[origin] >= 0) continue;
      slots[origin] = part.trace.add_slot(tensor->dtype, trace.length_of(origin), exists(origin));
      part.origins.push_back(origin);
    }
    part.trace.begin(*instruction.op, instruction.may_lower, instruction.common_type,
                     count(instruction.arguments), count(instruction.results),
                     instruction.convolves_directly);
    append(part.trace, instruction.arguments, slots);
    append(part.trace, instruction.results, slots);
  }
  return part;
}

std::vector<const Argument*> tensors_around(const Instruction& instruction) {
  std::vector<const Argument*> tensors = instruction.tensors();
  for (const Argument& result : instruction.results) {
    if (result.is_tensor()) tensors.push_back(&result);
  }
  return tensors;
}

int last_writer(const Trace& trace, int slot, int end) {
  for (int position = end - 1; position >= 0; --position) {
    const Instruction instruction = trace.decode(position);
    for (const Argument* destination : instruction.destinations()) {
      if (destination->storage == slot) return position;
    }
  }
  return -1;
}

}  // namespace wick
