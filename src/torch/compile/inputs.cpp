#include "torch/compile/inputs.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/impl/COW.h>
#include <c10/util/flat_hash_map.h>

#include <unordered_map>

#include "device/lock.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;
using Key = c10::DispatchKey;

// Negative, unlike the region that starts a tensor.
enum Tag : int8_t { kNone = -4, kInteger, kBool, kReal };

// An entry's weak reference keeps its key from being reused.
constinit UnderDeviceLock<std::unordered_map<const c10::StorageImpl*, FrozenStorage>>
    frozen_storages;

FrozenStorage& frozen_storage(const c10::Storage& storage) {
  c10::StorageImpl* source = storage.unsafeGetStorageImpl();
  auto found = frozen_storages->find(source);
  if (found == frozen_storages->end() || found->second.stand_in.nbytes() != storage.nbytes()) {
    const FrozenStorage fresh{storage.getWeakStorageImpl(),
                              make_storage(static_cast<int64_t>(storage.nbytes()))};
    found = frozen_storages->insert_or_assign(source, fresh).first;
  }
  return found->second;
}

/// Whether anything has asked to write the storage since the last call. A version misses fused
/// optimizers, batch norm's statistics and inference tensors, but they all take a mutable pointer,
/// which removes the storage's materializer.
bool renew_seal(c10::StorageImpl& storage) {
  if (storage.has_materializer() && !c10::impl::cow::is_cow_data_ptr(storage.data_ptr()))
    return false;
  storage.mutable_data();  // Copy-on-write needs the one materializer, so this ends it.
  storage.set_materializer([](c10::StorageImpl*) {});
  return true;
}

bool is_plain(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kDetours({Key::Conjugate, Key::Negative, Key::ZeroTensor,
                                          Key::Python, Key::Batched, Key::FuncTorchBatched,
                                          Key::FuncTorchGradWrapper, Key::Functionalize});
  return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_quantized() && !tensor.key_set().has_any(kDetours);
}

int64_t end_of(const Tensor& tensor) {
  return static_cast<int64_t>(at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset()));
}

}  // namespace

void Region::bind(Storage& storage, bool is_written) const {
  bool is_unchanged = false;
  if (frozen != nullptr) {
    const int64_t version = tensor->is_inference() ? 0 : tensor->_version();
    const bool was_written = renew_seal(*tensor->storage().unsafeGetStorageImpl());
    is_unchanged = std::exchange(frozen->version, version) == version && !was_written;
  }
  // Asking to write is what copies a storage that is shared until written.
  void* base =
      is_written ? tensor->storage().mutable_data() : const_cast<void*>(tensor->storage().data());
  const Memory memory(Memory(), static_cast<char*>(base) + start);
  if (is_unchanged && storage.has_memory() && storage.memory() == memory) return;
  storage.assign(memory);
}

std::optional<Inputs> Inputs::of(c10::ArrayRef<IValue> arguments, const InputRules& rules) {
  Inputs inputs;
  inputs.arguments_ = arguments;
  inputs.region_of_.assign(arguments.size(), -1);
  ska::flat_hash_map<const c10::StorageImpl*, int> numbers(2 * arguments.size());
  for (int position = 0; position < count(arguments); ++position) {
    const IValue& value = arguments[position];
    if (value.isInt() || value.isBool() || value.isDouble() || value.isNone()) continue;
    if (!value.isTensor() || !is_plain(value.toTensor())) return std::nullopt;
    const Tensor& tensor = value.toTensor();
    const int region =
        numbers.emplace(tensor.storage().unsafeGetStorageImpl(), count(inputs.regions_))
            .first->second;
    inputs.region_of_[position] = region;
    inputs.add(tensor, region, rules.sees_offsets || rules.is_frozen[position]);
    if (rules.is_frozen[position] && inputs.regions_[region].tensor == &tensor)
      inputs.regions_[region].frozen = &frozen_storage(tensor.storage());
    if (!rules.is_frozen[position]) inputs.regions_[region].frozen = nullptr;
  }
  return inputs;
}

void Inputs::add(const Tensor& tensor, int number, bool is_whole) {
  const auto bytes = static_cast<int64_t>(tensor.storage().nbytes());
  const int64_t end = end_of(tensor);
  TORCH_CHECK(end <= bytes, "wick: an input of shape ", tensor.sizes(), " needs ", end,
              " bytes, but its storage has been resized to ", bytes);
  const int64_t start = std::min<int64_t>(tensor.storage_offset() * tensor.itemsize(), end);
  if (number == count(regions_)) regions_.push_back({&tensor, start, end});
  Region& region = regions_[number];
  is_whole |= tensor.itemsize() != region.tensor->itemsize();
  region.start = is_whole ? 0 : std::min(region.start, start);
  region.end = is_whole ? bytes : std::max(region.end, end);
}

int64_t Inputs::offset_of(int position) const {
  const Tensor& tensor = arguments_[position].toTensor();
  return tensor.storage_offset() -
         regions_[region_of_[position]].start / static_cast<int64_t>(tensor.itemsize());
}

void Inputs::describe(Words& key) const {
  for (int position = 0; position < count(arguments_); ++position) {
    const IValue& value = arguments_[position];
    if (value.isTensor()) {
      const Tensor& tensor = value.toTensor();
      key.insert(key.end(), {region_of_[position], static_cast<int64_t>(tensor.scalar_type()),
                             offset_of(position)});
      append_list(key, tensor.sizes());
      append_list(key, tensor.strides());
    } else if (value.isInt()) {
      key.insert(key.end(), {kInteger, value.toInt()});
    } else if (value.isBool()) {
      key.insert(key.end(), {kBool, value.toBool()});
    } else if (value.isDouble()) {
      key.insert(key.end(), {kReal, std::bit_cast<int64_t>(value.toDouble())});
    } else {
      key.push_back(kNone);
    }
  }
  for (const Region& region : regions_) {
    const c10::StorageImpl* stand_in =
        region.frozen != nullptr ? region.frozen->stand_in.unsafeGetStorageImpl() : nullptr;
    key.insert(key.end(), {region.end - region.start, std::bit_cast<int64_t>(stand_in)});
  }
}

std::vector<IValue> Inputs::over(const std::vector<c10::Storage>& storages) const {
  std::vector<IValue> values = arguments_.vec();
  for (int position = 0; position < count(values); ++position) {
    if (region_of_[position] < 0) continue;
    const Tensor& tensor = arguments_[position].toTensor();
    values[position] = make_tensor(storages[region_of_[position]], tensor.scalar_type(),
                                   tensor.sizes(), tensor.strides(), offset_of(position));
  }
  return values;
}

void forget_frozen_storage(const c10::StorageImpl* source) {
  if (const auto entry = frozen_storages->extract(source))
    core_storage(entry.mapped().stand_in)->drop_derived();
}

}  // namespace wick::bridge
