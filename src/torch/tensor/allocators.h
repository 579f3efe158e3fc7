// The allocators that PyTorch asks a device for.
#pragma once

#include <c10/core/Allocator.h>

namespace wick::bridge {

/// It also answers `torch.accelerator`'s questions about memory.
c10::Allocator* device_allocator();

/// The device can read any host memory, so this only remembers which blocks came from it.
c10::Allocator* pinned_allocator();
bool is_pinned(const void* address);

}  // namespace wick::bridge
