// PyTorch as the core's host: its thread pool and its CPU kernels.
#pragma once

#include "device/host.h"

namespace wick::bridge {

Host& torch_host();

}  // namespace wick::bridge
