#include "lower/storages.h"

namespace wick {

Value Storages::contents(int storage) {
  std::optional<Value>& value = contents_[storage];
  if (value) return *value;
  const Slot& slot = trace_.slots()[storage];
  const Shape shape = {length(storage)};
  if (!slot.existed) return value.emplace(zeros(graph_, shape, slot.dtype));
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
  const Axes order = target.memory_order();
  const bool covers_storage =
      value.numel() == length(tensor.storage) && target.permuted(order).is_contiguous();
  contents_[tensor.storage] =
      covers_storage ? permute(value, order) : update(contents(tensor.storage), target, value);
}

}  // namespace wick
