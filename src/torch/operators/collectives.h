// `torch.distributed` on the device, over any backend that serves CPU tensors.
#pragma once

namespace torch {
class Library;
}

namespace wick::bridge {

/// `c10d` is that namespace on the key just above the device's, where PyTorch has its own kernels.
void register_collectives(torch::Library& c10d);

}  // namespace wick::bridge
