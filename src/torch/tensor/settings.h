// PyTorch's settings that bear on what a CPU kernel gives, as one word.
#pragma once

#include <cstdint>

namespace wick::bridge {

int64_t current_settings();
/// Quicker, for a call that multiplies no matrices: the precisions are those that were last seen.
int64_t settings_for_pointwise();
/// Touches only those that differ.
void apply_settings(int64_t word);

}  // namespace wick::bridge
