// Ties PyTorch's storages to the core's.
//
// A device storage's data pointer is an inaccessible sentinel, so that nothing reads stale bytes
// unnoticed. Asking for the mutable pointer exposes the real one: pending work runs first, and the
// storage counts as changed at its next operator.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "device/storage.h"

namespace wick::bridge {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;
inline c10::Device the_device() { return {kDeviceType, 0}; }
inline bool is_on_device(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_privateuseone();
}

/// Whoever calls an allocator directly expects bytes, so its storages start out exposed.
c10::DataPtr allocate_exposed(int64_t bytes);

/// Without memory, it gets some when it is first written.
c10::Storage make_storage(int64_t bytes, Memory memory = {});
at::Tensor make_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides, int64_t offset = 0);
/// A tensor that is alone in a new storage.
at::Tensor make_tensor(c10::ScalarType type, c10::IntArrayRef sizes, c10::IntArrayRef strides);

/// Call it under the device lock. It ends an exposure.
const std::shared_ptr<Storage>& core_storage(const c10::Storage& storage);

/// While one lives, the host may read and write the storage's memory unseen.
using Lease = std::shared_ptr<void>;
/// Call it under the device lock. It runs the work that uses the storage.
Lease lease_to_host(const c10::Storage& storage);
/// A CPU tensor over the same bytes, which stays in step with the device's for as long as it lives.
at::Tensor export_to_host(const at::Tensor& tensor);
/// Whether its bytes can be read or written unseen, so that no operator on it may be deferred.
bool is_shared_with_host(const c10::Storage& storage);

/// Keeps the contents, as far as they fit.
void resize_storage(const c10::Storage& storage, int64_t bytes);
/// Grows the storage to hold the tensor's new geometry.
void set_geometry(const at::Tensor& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides);
/// Throws if a storage has been shrunk under the tensor, as by `resize_(0)`.
void check_within_storage(const at::Tensor& tensor);

}  // namespace wick::bridge
