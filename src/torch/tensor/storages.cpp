#include "torch/tensor/storages.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

#include "device/recorder.h"
#include "support/recycling_allocator.h"
#include "torch/inspect/request.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/allocators.h"
#include "torch/tensor/target.h"

namespace wick::bridge {
namespace {

/// The context of a device storage's data pointer. It shares one allocation with the core's
/// storage.
struct Link {
  Link(int64_t bytes, Memory memory) : storage(bytes, std::move(memory)) {}

  /// Points at `storage` and owns the link, until the last tensor is gone.
  std::shared_ptr<Storage> core;
  /// What the storage's exports hold on to.
  std::weak_ptr<void> lease;
  /// Whether the memory is someone else's, as after an import through DLPack.
  bool is_borrowed = false;
  Storage storage;
};

// No process can map this, and PyTorch refuses a null pointer before it asks for the real one.
void* sentinel() { return reinterpret_cast<void*>(uintptr_t{0xffff'9000'0000'0000}); }

void unlink(void* context) {
  const std::shared_ptr<Storage> core = std::move(static_cast<Link*>(context)->core);
  core->release();
}

c10::DataPtr make_pointer(void* address, int64_t bytes, Memory memory) {
  fix_target();
  auto owner = std::allocate_shared<Link>(RecyclingAllocator<Link>(), bytes, std::move(memory));
  Link* link = owner.get();
  link->core = {std::move(owner), &link->storage};
  if (address != sentinel()) link->storage.note_address_known();
  return {address, link, unlink, the_device()};
}

Link& link_of(c10::StorageImpl& storage) {
  return *static_cast<Link*>(storage._mutable_data_ptr_no_checks().get_context());
}

void point_at(c10::StorageImpl& storage, void* address) {
  c10::DataPtr& pointer = storage._mutable_data_ptr_no_checks();
  pointer = c10::DataPtr(address, pointer.release_context(), unlink, the_device());
}

/// The storage's bytes, for someone who may read or write them unseen.
const Memory& surrender(Storage& core) {
  Recorder::current().check();
  Recorder::settle(core, true);
  core.drop_derived();
  core.note_address_known();
  const Memory& memory = core.memory();
  core.mark_changed();
  return memory;
}

void expose(c10::StorageImpl* storage) {
  const Request request(Purpose::RawAccess);
  const DeviceLock lock = lock_device();
  point_at(*storage, surrender(*link_of(*storage).core).get());
}

int64_t bytes_needed(c10::IntArrayRef sizes, c10::IntArrayRef strides, size_t element,
                     int64_t offset) {
  return static_cast<int64_t>(at::detail::computeStorageNbytes(sizes, strides, element, offset));
}

}  // namespace

c10::DataPtr allocate_exposed(int64_t bytes) {
  const Memory memory = allocate(bytes);
  return make_pointer(memory.get(), bytes, memory);
}

c10::Storage make_storage(int64_t bytes, Memory memory) {
  c10::Storage storage(c10::Storage::use_byte_size_t(), bytes,
                       make_pointer(sentinel(), bytes, std::move(memory)), device_allocator(),
                       /*resizable=*/true);
  storage.unsafeGetStorageImpl()->set_materializer(expose);
  return storage;
}

at::Tensor make_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides, int64_t offset) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(type));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

at::Tensor make_tensor(c10::ScalarType type, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  return make_tensor(make_storage(bytes_needed(sizes, strides, c10::elementSize(type), 0)), type,
                     sizes, strides);
}

const std::shared_ptr<Storage>& core_storage(const c10::Storage& storage) {
  c10::StorageImpl& impl = *storage.unsafeGetStorageImpl();
  if (impl.has_materializer() && impl.data_ptr().get_deleter() == unlink) return link_of(impl).core;
  if (c10::DataPtr& pointer = impl.mutable_data_ptr(); pointer.get_deleter() != unlink) {
    const auto owner = std::make_shared<c10::DataPtr>(std::move(pointer));
    pointer = make_pointer(nullptr, static_cast<int64_t>(impl.nbytes()), {owner, owner->get()});
    link_of(impl).is_borrowed = true;
  }
  point_at(impl, sentinel());
  impl.set_materializer(expose);
  link_of(impl).core->mark_changed();
  return link_of(impl).core;
}

Lease lease_to_host(const c10::Storage& storage) {
  surrender(*core_storage(storage));
  std::weak_ptr<void>& known = link_of(*storage.unsafeGetStorageImpl()).lease;
  Lease lease = known.lock();
  if (!lease) known = lease = std::make_shared<char>();
  return lease;
}

at::Tensor export_to_host(const at::Tensor& tensor) {
  check_within_storage(tensor);
  const Request request(Purpose::RawAccess);
  const DeviceLock lock = lock_device();
  const Lease lease = lease_to_host(tensor.storage());
  Storage& core = *core_storage(tensor.storage());
  const Memory& memory = core.memory();
  const Memory leased(std::make_shared<std::pair<Memory, Lease>>(memory, lease), memory.get());
  return alias_tensor(alias_storage(leased, core.bytes()), tensor);
}

bool is_shared_with_host(const c10::Storage& storage) {
  c10::StorageImpl& impl = *storage.unsafeGetStorageImpl();
  return impl.data_ptr().get_deleter() != unlink || link_of(impl).is_borrowed ||
         !link_of(impl).lease.expired();
}

void resize_storage(const c10::Storage& storage, int64_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const Request request(Purpose::RawAccess);
  const DeviceLock lock = lock_device();
  Storage& core = *core_storage(storage);
  Recorder::settle(core, true);
  Memory memory;
  const bool has_contents = core.has_memory() || core.failure();
  if (const int64_t kept = std::min(bytes, core.bytes()); kept > 0 && has_contents) {
    memory = allocate(bytes);
    std::memcpy(memory.get(), core.memory().get(), kept);
  }
  core.assign(std::move(memory), bytes);
  core.drop_derived();
  storage.set_nbytes(bytes);
}

void set_geometry(const at::Tensor& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const int64_t bytes = bytes_needed(sizes, strides, tensor.itemsize(), tensor.storage_offset());
  if (bytes > static_cast<int64_t>(tensor.storage().nbytes())) {
    resize_storage(tensor.storage(), bytes);
  }
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
}

void check_within_storage(const at::Tensor& tensor) {
  if (tensor.is_non_overlapping_and_dense() &&
      (tensor.storage_offset() + tensor.numel()) * tensor.itemsize() <= tensor.storage().nbytes()) {
    return;
  }
  const int64_t bytes =
      bytes_needed(tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  TORCH_CHECK(bytes <= static_cast<int64_t>(tensor.storage().nbytes()), "wick: a tensor of shape ",
              tensor.sizes(), " needs ", bytes, " bytes, but its storage has been resized to ",
              tensor.storage().nbytes());
}

}  // namespace wick::bridge
