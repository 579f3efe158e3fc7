// The device draws its random numbers from CPU generators, and so gives CPU's stream.
#pragma once

#include <ATen/core/Generator.h>

namespace wick::bridge {

/// A device generator that shares its state with `source`.
at::Generator device_generator(at::Generator source);
/// The CPU generator behind a device generator. Any other is returned as it is.
at::Generator host_generator(const at::Generator& generator);

}  // namespace wick::bridge
