#include "torch/record/encode.h"

#include <ATen/ScalarOps.h>

#include "torch/tensor/aliases.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

using c10::IValue;
using Kind = Argument::Kind;
using Form = Argument::Form;

/// Without a call through the dispatcher, which the user's modes would see.
c10::Scalar only_element(const at::Tensor& tensor) {
  const auto read = [&](auto zero) -> c10::Scalar {
    return *static_cast<const decltype(zero)*>(tensor.const_data_ptr());
  };
  switch (dtype_of(tensor.scalar_type()).value()) {
    case DType::Bool:
      return !read(uint8_t{}).equal(0);
    case DType::U8:
      return read(uint8_t{});
    case DType::I8:
      return read(int8_t{});
    case DType::I16:
      return read(int16_t{});
    case DType::I32:
      return read(int32_t{});
    case DType::I64:
      return read(int64_t{});
    case DType::F16:
      return read(c10::Half{});
    case DType::BF16:
      return read(c10::BFloat16{});
    case DType::F32:
      return read(float{});
    case DType::F64:
      break;
  }
  return read(double{});
}

IValue in_form(const c10::Scalar& number, c10::ScalarType type, Form form) {
  if (form == Form::Number) return number;
  const at::Tensor tensor = at::detail::scalar_tensor_static(number, type, at::kCPU);
  tensor.unsafeGetTensorImpl()->set_wrapped_number(form == Form::WrappedNumber);
  return tensor;
}

IValue decode_complex(const Argument& first, const Argument& second,
                      const std::function<c10::Storage(int)>& storage_of) {
  const c10::ScalarType type = c10::toComplexType(scalar_type_of(first.dtype));
  if (!first.is_tensor()) {
    return in_form(
        c10::complex(std::bit_cast<double>(first.bits), std::bit_cast<double>(second.bits)), type,
        first.form);
  }
  c10::DimVector sizes = numbers_of(first.view.shape);
  c10::DimVector strides = numbers_of(first.view.strides);
  sizes.pop_back();
  strides.pop_back();
  for (int64_t& stride : strides) stride /= 2;
  const at::Tensor tensor =
      alias_tensor(storage_of(first.storage), type, sizes, strides, first.view.offset.hint() / 2);
  tensor._set_conj(second.bits != 0);
  return tensor;
}

IValue decode(const Argument& argument, const c10::TypePtr& type,
              const std::function<c10::Storage(int)>& storage_of) {
  switch (argument.kind) {
    case Kind::None:
      return type->kind() == c10::TypeKind::TensorType ? IValue(at::Tensor()) : IValue();
    case Kind::Tensor:
      return alias_tensor(storage_of(argument.storage), scalar_type_of(argument.dtype),
                          numbers_of(argument.view.shape), numbers_of(argument.view.strides),
                          argument.view.offset.hint());
    case Kind::Scalar:
      return in_form(scalar_of({argument.dtype, argument.bits}), scalar_type_of(argument.dtype),
                     argument.form);
    case Kind::Bool:
      return argument.bits != 0;
    case Kind::Integer:
      return argument.bits;
    case Kind::Extent:
      return argument.extent.hint();
    case Kind::Real:
      return std::bit_cast<double>(argument.bits);
    case Kind::Text:
      return argument.text;
    case Kind::Device:
      return c10::Device(at::kCPU);
    case Kind::List:
      break;
  }
  const bool is_optional = type->kind() == c10::TypeKind::OptionalType;
  const c10::TypePtr given = is_optional ? type->containedType(0) : type;
  if (given->kind() != c10::TypeKind::ListType) {
    return decode_complex(argument.items[0], argument.items[1], storage_of);
  }
  const c10::TypePtr item_type = given->containedType(0);
  c10::impl::GenericList items(item_type);
  for (const Argument& item : argument.items) items.push_back(decode(item, item_type, storage_of));
  return items;
}

/// Whether the kernel would begin by rounding a Python float to float32. It does that by a copy,
/// which takes longer than the rest of a small call.
bool rounds_second_operand(const TableEntry& entry, const Instruction& instruction) {
  const Argument& first = instruction.arguments[0];
  const Argument& second = instruction.arguments[1];
  return entry.is_pointwise && entry.is_exact && instruction.common_type == DType::F32 &&
         first.is_tensor() && first.dtype == DType::F32 && second.kind == Kind::Scalar &&
         second.form == Form::WrappedNumber && second.dtype == DType::F64;
}

}  // namespace

void Encoder::arguments(const DeviceOperator& op, Arguments arguments) {
  for (int position = 0; position < count(arguments); ++position) {
    const IValue& value = arguments[position];
    const Parameter& parameter = op.parameters[position];
    // A default, such as alpha=1, is worth folding, and seldom takes turns with other values.
    const bool is_structural =
        op.entry.structural.has(position) ||
        (parameter.is_scalar && value.isScalar() && op.is_default(position, value));
    argument(value, parameter, op.writes(position, arguments), is_structural);
  }
}

void Encoder::result(const at::Tensor& tensor) {
  tensor.defined() ? elements(tensor, true) : trace_.plain(Kind::None);
}

void Encoder::tensor(const at::Tensor& tensor, bool is_written) {
  if (!tensor.defined()) return trace_.plain(Kind::None);
  if (tensor.is_cpu()) {
    const bool is_wrapped = tensor.unsafeGetTensorImpl()->is_wrapped_number();
    const Form form = is_wrapped ? Form::WrappedNumber : Form::HostTensor;
    if (tensor.is_complex()) {
      const PlainKernels plain;
      return complex(tensor.item<c10::complex<double>>(), tensor.scalar_type(), form);
    }
    return trace_.scalar(literal_of(only_element(tensor), dtype_of(tensor.scalar_type()).value()),
                         form, false);
  }
  if (!tensor.is_complex()) return elements(tensor, is_written);
  trace_.plain(Kind::List, 2);
  elements(tensor, is_written);
  trace_.plain(Kind::Bool, tensor.is_conj());
}

void Encoder::elements(const at::Tensor& tensor, bool is_written) {
  if (!tensor.is_complex()) {
    return trace_.tensor(*slots_++, tensor.sizes(), tensor.strides(), tensor.storage_offset(),
                         is_written);
  }
  c10::DimVector sizes(tensor.sizes());
  c10::DimVector strides(tensor.strides());
  for (int64_t& stride : strides) stride *= 2;
  sizes.push_back(2);
  strides.push_back(1);
  trace_.note_pairs(*slots_);
  trace_.tensor(*slots_++, sizes, strides, 2 * tensor.storage_offset(), is_written);
}

void Encoder::complex(c10::complex<double> number, c10::ScalarType type, Form form) {
  trace_.plain(Kind::List, 2);
  for (const double part : {number.real(), number.imag()}) {
    trace_.scalar(literal_of(part, held_dtype_of(type).value()), form, false);
  }
}

void Encoder::argument(const IValue& value, const Parameter& parameter, bool is_written,
                       bool is_structural) {
  if (value.isTensor()) return tensor(value.toTensor(), is_written);
  if (value.isNone()) return trace_.plain(Kind::None);
  if (value.isList()) {
    trace_.plain(Kind::List, count(value.toListRef()));
    for (const IValue& item : value.toListRef())
      argument(item, parameter, is_written, is_structural);
  } else if (parameter.is_scalar) {
    const c10::Scalar number = value.toScalar();
    if (number.isComplex()) return complex(number.toComplexDouble(), number.type(), Form::Number);
    trace_.scalar(literal_of(number, dtype_of(number.type()).value()), Form::Number, is_structural);
  } else if (value.isInt()) {
    parameter.is_extent ? trace_.extent(value.toInt()) : trace_.plain(Kind::Integer, value.toInt());
  } else if (value.isBool()) {
    trace_.plain(Kind::Bool, value.toBool());
  } else if (value.isDouble()) {
    trace_.plain(Kind::Real, std::bit_cast<int64_t>(value.toDouble()));
  } else if (value.isString()) {
    trace_.text(value.toStringView());
  } else {
    trace_.plain(Kind::Device);
  }
}

torch::jit::Stack decode(const Instruction& instruction,
                         const std::function<c10::Storage(int)>& storage_of) {
  const DeviceOperator& op = *static_cast<const TracedOperator*>(instruction.op)->owner;
  torch::jit::Stack stack;
  stack.reserve(instruction.arguments.size());
  for (const c10::Argument& parameter : op.handle.schema().arguments()) {
    const Argument& argument = instruction.arguments[stack.size()];
    if (stack.size() == 1 && rounds_second_operand(op.entry, instruction)) {
      const auto rounded = static_cast<float>(std::bit_cast<double>(argument.bits));
      stack.push_back(in_form(rounded, at::kFloat, Form::HostTensor));
    } else {
      stack.push_back(decode(argument, parameter.type(), storage_of));
    }
  }
  return stack;
}

c10::DimVector numbers_of(const Shape& shape) {
  c10::DimVector numbers;
  for (const Extent& extent : shape) numbers.push_back(extent.hint());
  return numbers;
}

}  // namespace wick::bridge
