// The memory that a compiled graph is called with.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>

#include "device/storage.h"

namespace wick::bridge {

/// What is known of a graph's inputs before any call.
struct InputRules {
  /// By argument: whether the caller promises not to change it.
  std::vector<bool> is_frozen;
  /// Else a tensor's offset is left out of the key, and every slice of a data set has one trace.
  bool sees_offsets = false;
};

/// A CPU storage that stays as it is, and the device storage that keeps its packed forms.
struct FrozenStorage {
  c10::weak_intrusive_ptr<c10::StorageImpl> source;
  c10::Storage stand_in;
  int64_t version = 0;
};

/// The part of a CPU storage that the arguments reach.
struct Region {
  const at::Tensor* tensor;  // The first argument in it.
  int64_t start;
  int64_t end;
  FrozenStorage* frozen = nullptr;

  /// Lends the memory to a storage of the trace.
  void bind(Storage& storage, bool is_written) const;
};

/// Use it under the device lock. It refers to the arguments.
class Inputs {
 public:
  /// Empty if an argument is anything but a plain CPU tensor, a real number or None.
  static std::optional<Inputs> of(c10::ArrayRef<c10::IValue> arguments, const InputRules& rules);

  const std::vector<Region>& regions() const { return regions_; }
  /// Appends all that a trace over these inputs depends on.
  void describe(Words& key) const;
  /// The arguments as device tensors over `storages`, which has one for each region.
  std::vector<c10::IValue> over(const std::vector<c10::Storage>& storages) const;

 private:
  void add(const at::Tensor& tensor, int region, bool is_whole);
  int64_t offset_of(int position) const;

  c10::ArrayRef<c10::IValue> arguments_;
  std::vector<int> region_of_;  // By argument.
  std::vector<Region> regions_;
};

/// Frees the packed forms of a storage that is dying, if it was frozen. It is not dereferenced.
void forget_frozen_storage(const c10::StorageImpl* source);

}  // namespace wick::bridge
