#include "torch/record/layouts.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/ConvUtils.h>
#include <c10/util/strides.h>

#include "torch/tensor/aliases.h"

namespace wick::bridge {
namespace {

using at::MemoryFormat;
using at::Tensor;
using c10::DimVector;
using c10::IntArrayRef;
using Layout = TableEntry::Layout;

DimVector strides_in(MemoryFormat format, IntArrayRef sizes) {
  if (format == MemoryFormat::ChannelsLast && sizes.size() == 4) {
    return DimVector(c10::get_channels_last_strides_2d(sizes));
  }
  if (format == MemoryFormat::ChannelsLast3d && sizes.size() == 5) {
    return DimVector(c10::get_channels_last_strides_3d(sizes));
  }
  return c10::contiguous_strides(sizes);
}

DimVector pointwise_strides(const std::vector<Tensor>& operands) {
  at::TensorIteratorConfig config;
  const Tensor result;
  config.check_all_same_dtype(false)
      .check_all_same_device(false)
      .declare_static_dtype_and_device(at::kByte, at::kMeta)
      .add_output(result);
  for (const Tensor& operand : operands) config.add_const_input(operand);
  return DimVector(config.build().output().strides());
}

DimVector preserved_strides(const Tensor& model) {
  if (model.is_non_overlapping_and_dense()) return DimVector(model.strides());
  return DimVector(at::infer_dense_strides(model.sizes(), model.strides()));
}

DimVector heads_inner_strides(IntArrayRef sizes) {
  DimVector swapped(sizes);
  std::swap(swapped[1], swapped[2]);
  DimVector strides = c10::contiguous_strides(swapped);
  std::swap(strides[1], strides[2]);
  return strides;
}

/// The format depends on the backend that eager would choose, which it tells only of CPU tensors.
/// `first` is the input's position. The weight and the other arguments follow as in `convolution`.
DimVector convolution_strides(Arguments arguments, int first, bool is_for_weight,
                              IntArrayRef sizes) {
  const auto unread = [&](int position) {
    const Tensor& model = arguments[position].toTensor();
    return alias_tensor(alias_storage(nullptr, static_cast<int64_t>(model.storage().nbytes())),
                        model);
  };
  const auto list = [&](int position) { return arguments[first + position].toSymIntVector(); };
  Tensor input = unread(first);
  Tensor weight = unread(first + 1);
  // PyTorch would make it so with a copy, and there are no bytes to read.
  if (input.dim() == 3 && !input.is_contiguous())
    input.unsafeGetTensorImpl()->set_sizes_contiguous(DimVector(input.sizes()));
  const at::native::ConvBackend backend = at::native::select_conv_backend(
      input, weight, std::nullopt, list(3), list(4), list(5), arguments[first + 6].toBool(),
      list(7), arguments[first + 8].toInt(), std::nullopt);
  const auto format_of = [&](const Tensor& kernel) {
    using Backend = at::native::ConvBackend;
    const MemoryFormat format =
        at::native::_determine_backend_memory_format(input, kernel, backend);
    // PyTorch's own kernels follow a weight that lies in both formats at once.
    const bool follows = is_for_weight && backend != Backend::Mkldnn &&
                         backend != Backend::MkldnnTranspose && kernel.is_contiguous(format);
    return follows && format != MemoryFormat::Contiguous ? kernel.suggest_memory_format() : format;
  };
  if (sizes.size() != 3) return strides_in(format_of(weight), sizes);
  // A 1-D convolution runs as a 2-D one of height 1, on a contiguous input. The stride of an axis
  // of size 1 may still make that look channels-last.
  const auto flat = [](IntArrayRef s) { return DimVector{s[0], s[1], 1, s[2]}; };
  input = input.unsqueeze(2);
  const DimVector strides = strides_in(format_of(weight.unsqueeze(2)), flat(sizes));
  return {strides[0], strides[1], strides[3]};
}

}  // namespace

DimVector result_strides(const TableEntry::Result& rule, Arguments arguments, IntArrayRef sizes) {
  // A loss follows its operand's layout only if it is not reduced.
  if (sizes.empty()) return {};
  std::vector<Tensor> operands;
  for (const int position : rule.operands) operands.push_back(arguments[position].toTensor());
  if (rule.operands.empty()) {
    for (const c10::IValue& value : arguments) {
      if (value.isTensor() && value.toTensor().defined()) operands.push_back(value.toTensor());
    }
  }
  switch (rule.layout) {
    case Layout::Contiguous:
      break;
    case Layout::Preserved:
      return preserved_strides(operands[0]);
    case Layout::Pointwise:
      return pointwise_strides(operands);
    case Layout::HeadsInner:
      return heads_inner_strides(sizes);
    case Layout::Convolution:
      return convolution_strides(arguments, rule.operands[0], rule.operands.size() > 1, sizes);
    case Layout::BatchNorm:
      for (const MemoryFormat format :
           {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d}) {
        if (operands[0].is_contiguous(format)) return strides_in(format, sizes);
      }
      [[fallthrough]];
    case Layout::Suggested:
      return strides_in(operands[0].suggest_memory_format(), sizes);
  }
  return c10::contiguous_strides(sizes);
}

}  // namespace wick::bridge
