#include "lower/storages.h"

namespace wick {

Value Storages::contents(int storage) {
  std::optional<Value>& value = contents_[storage];
  if (value) return *value;
  const Slot& slot = trace_.slots()[storage];
  const Shape shape = {length(storage)};
  if (!slot.existed) return value.emplace(zeros(graph_, shape, slot.dtype));
  if (slot.spacing_at >= 0)
    return value.emplace(view(spaced(storage), rows_in_spaced(storage, shape[0])));
  value = graph_.add({.op = Op::Input, .dtype = slot.dtype, .shape = shape, .immediate = storage});
  if (slot.layout_at >= 0) {
    const Extent rows = extents_[slot.layout_at];
    const Extent columns = extents_[slot.layout_at + 1];
    value = transpose(reshape(*value, {shape[0] / (rows * columns), columns, rows}));
  }
  return *value;
}

void Storages::write(const Argument& tensor, Value value) {
  const View& target = tensor.view;
  if (numel(target.shape) == 0) return;
  value = cast(value, tensor.dtype);
  // Lowerings need not drop the axes of extent 1 that their reductions leave.
  value =
      value.rank() > target.rank() ? reshape(value, target.shape) : broadcast(value, target.shape);
  if (trace_.slots()[tensor.storage].grows_from >= 0 && !contents_[tensor.storage] &&
      value.node().op == Op::Concat) {
    contents_[tensor.storage] = appended_[tensor.storage] = appended(tensor.storage, value);
    return;
  }
  const Axes order = target.memory_order();
  const bool covers_storage =
      value.numel() == length(tensor.storage) && target.permuted(order).is_contiguous();
  contents_[tensor.storage] =
      covers_storage ? permute(value, order) : update(contents(tensor.storage), target, value);
}

Output Storages::output(int storage) {
  const Value value = contents(storage);
  const Slot& slot = trace_.slots()[storage];
  if (slot.grows_from < 0) return {storage, value.id(), slot.existed};
  Value whole = spaced(slot.grows_from);
  if (!appended_.contains(storage) || appended_.at(storage).id() != value.id()) {
    const View rows = rows_in_spaced(slot.grows_from, length(storage));
    whole = update(whole, rows, reshape(value, rows.shape));
  }
  return {slot.grows_from, whole.id(), true};
}

Value Storages::spaced(int storage) {
  if (const auto found = spaced_.find(storage); found != spaced_.end()) return found->second;
  const Slot& slot = trace_.slots()[storage];
  const Shape shape = {extents_[slot.spacing_at] * extents_[slot.spacing_at + 1]};
  return spaced_[storage] = graph_.add(
             {.op = Op::Input, .dtype = slot.dtype, .shape = shape, .immediate = storage});
}

View Storages::rows_in_spaced(int storage, Extent length) const {
  const int at = trace_.slots()[storage].spacing_at;
  return {{extents_[at], length / extents_[at]}, {extents_[at + 1], 1}, 0};
}

Value Storages::appended(int storage, Value concatenation) {
  const int shorter = trace_.slots()[storage].grows_from;
  const View rows = rows_in_spaced(shorter, length(storage));
  const int64_t axis = concatenation.node().axes("axis")[0];
  View room{{},
            joined(View::contiguous(part(concatenation.shape(), 0, axis)).strides,
                   View::contiguous(part(concatenation.shape(), axis)).strides),
            0};
  for (int outer = 0; outer < axis; ++outer) room.strides[outer] *= rows.strides[0];
  Value whole = spaced(shorter);
  for (int piece = 0; piece < count(concatenation.node().operands); ++piece) {
    room.shape = concatenation.operand(piece).shape();
    if (piece > 0) whole = update(whole, room, concatenation.operand(piece));
    room.offset += room.shape[axis] * room.strides[axis];
  }
  return view(spaced_[shorter] = whole, rows);
}

}  // namespace wick
