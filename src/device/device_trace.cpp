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

void DeviceTrace::note_layouts(bool allows_private, const Storage* awaited) {
  for (int number = 0; number < count(slots()); ++number) {
    const Slot& slot = slots()[number];
    if (allows_private && !slot.existed && &storage(number) != awaited)
      allow_private_layout(number);
    const std::optional<Transposition>& layout = storage(number).private_layout();
    if (layout && layout->element_bytes == size_of(slot.dtype))
      note_private_layout(number, layout->rows, layout->columns);
  }
}

void DeviceTrace::clear() {
  Trace::clear();
  storages_.clear();
  made_after_.clear();
  moments_.clear();
}

}  // namespace wick
