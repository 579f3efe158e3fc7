#include "device/device_trace.h"

#include <algorithm>

namespace wick {

DeviceTrace::DeviceTrace(Trace trace, std::vector<std::shared_ptr<Storage>> storages)
    : Trace(std::move(trace)), storages_(std::move(storages)), made_after_(storages_.size()) {}

int DeviceTrace::add_slot(std::shared_ptr<Storage> storage, DType dtype) {
  const bool existed = storage->has_memory();
  const int64_t length = storage->bytes() / size_of(dtype);
  const auto next = existed && may_fail()
                        ? std::ranges::lower_bound(moments_, storage->first_version())
                        : moments_.begin();
  made_after_.push_back(static_cast<int>(next - moments_.begin()));
  storages_.push_back(std::move(storage));
  return Trace::add_slot(dtype, length, existed);
}

int64_t DeviceTrace::pinned_bytes() const {
  int64_t bytes = 0;
  for (const auto& storage : storages_) {
    if (!storage->is_held() && storage->has_memory()) bytes += storage->bytes();
  }
  return bytes;
}

Spacing DeviceTrace::spacing_of(int slot) const {
  const int at = slots()[slot].spacing_at;
  return {extents()[at], extents()[at + 1] * size_of(slots()[slot].dtype)};
}

/// The room grows by half when it runs out, so each element is moved a few times in all.
void DeviceTrace::grow_in_place(const Append& append) {
  const auto [shorter, longer, rows] = append;
  const Slot& slot = slots()[shorter];
  Storage& old = storage(shorter);
  if (!slot.existed || slot.is_written || slot.spacing_at >= 0 || old.is_held() || old.failure() ||
      old.uses().size() > 1 || !is_output(longer))
    return;
  const int64_t size = size_of(slot.dtype);
  const int64_t length = length_of(longer) / rows;
  const std::optional<Spacing>& spacing = old.spacing();
  const bool has_room = spacing && spacing->rows == rows && spacing->pitch % size == 0 &&
                        spacing->pitch > length * size;
  note_growth(shorter, longer, rows,
              has_room ? spacing->pitch / size : round_up(length + length / 2, kAlignment));
}

void DeviceTrace::close(bool allows_private, const Storage* awaited) {
  expect_updates();
  for (const Append& append : appends_) {
    if (allows_private && storages_[append.longer].get() != awaited) grow_in_place(append);
  }
  for (int number = 0; number < count(slots()); ++number) {
    const Slot& slot = slots()[number];
    Storage& storage = *storages_[number];
    if (allows_private && !slot.existed && &storage != awaited) allow_private_layout(number);
    if (slot.spacing_at >= 0) continue;
    const std::optional<Transposition>& layout = storage.private_layout();
    if (!layout) continue;
    if (storage.uses().size() > 1 && !storage.failure()) {
      // Another thread could otherwise change the layout while this one compiles for it.
      storage.memory();
    } else if (layout->element_bytes == size_of(slot.dtype)) {
      note_private_layout(number, layout->rows, layout->columns);
    }
  }
  narrow_to_windows();
}

void DeviceTrace::clear() {
  Trace::clear();
  storages_.clear();
  made_after_.clear();
  moments_.clear();
  appends_.clear();
}

}  // namespace wick
