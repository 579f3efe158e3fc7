// Whether a write can disturb what the same call reads or writes. Both answers err towards yes.
#pragma once

#include <ATen/core/Tensor.h>

namespace wick::bridge {

bool may_overlap_itself(const at::Tensor& tensor);
bool may_overlap(const at::Tensor& a, const at::Tensor& b);
/// Whether they are the same elements of one storage, in the same order.
bool is_same_view(const at::Tensor& a, const at::Tensor& b);

}  // namespace wick::bridge
