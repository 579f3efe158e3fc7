// The parts of the device. Loading the library registers none of them; api.cpp does, on request.
#pragma once

#include <c10/core/Device.h>

namespace torch {
class Library;
}

namespace wick::bridge {

void register_device();
/// The least that kernels need to run on stand-ins. PyTorch still counts no device.
void register_absent_device();
void register_tensor_operators(torch::Library& aten);
void register_transfers(torch::Library& aten);
void register_ranges(torch::Library& aten);
void register_sampling(torch::Library& aten);
/// The second namespace is `quantized_decomposed`, whose operators may not have been defined yet.
void register_quantized_operators(torch::Library& aten, torch::Library& decomposed);
void register_compositions(torch::Library& aten, torch::Library& above_autograd);
/// Call it for the device's key, and for its autograd key.
void register_recurrent_layers(torch::Library& aten);
void register_recurrent_cells(torch::Library& aten);
void register_selections(torch::Library& aten);
void register_grouped_product(torch::Library& aten);
void register_batch_statistics(torch::Library& aten);
/// The namespace is `torchvision`, whose operators may not have been defined yet.
void register_roi_align(torch::Library& vision);
/// `coordinates` and `compressed` are the same namespace on the device's two sparse keys.
void register_sparse_operators(torch::Library& aten, torch::Library& coordinates,
                               torch::Library& compressed);
/// Comes last, and leaves alone the operators that the others have taken.
void register_table(torch::Library& aten);
/// `above_autograd` is the same namespace on the device's autograd key.
void register_overrides(torch::Library& aten, torch::Library& above_autograd);

/// Throws unless the device's index is absent or 0.
void check_device(c10::Device device);

}  // namespace wick::bridge
