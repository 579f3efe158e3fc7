#include "torch/record/signature.h"

#include <cmath>

#include "torch/tensor/dtypes.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using c10::IValue;
using Key = c10::DispatchKey;

// Negative, unlike the word that starts a tensor or a parameter.
enum Tag : int8_t { kNone = -7, kDevice, kList, kText, kInteger, kBool, kReal };

/// Faster than `insert`, whose call costs more than copying a few words does.
template <typename... Numbers>
void append(Words& words, Numbers... numbers) {
  (words.push_back(static_cast<int64_t>(numbers)), ...);
}

/// Rules look at no more than a scalar's sign, so a learning rate can change for free.
bool add_parameter(const c10::Scalar& number, Words& words) {
  if (number.isSymbolic() || !held_dtype_of(number.type())) return false;
  if (number.isComplex()) {
    append(words, number.type(), number.toComplexDouble().imag() == 0);
    return true;
  }
  const double value = number.toDouble();
  append(words, number.type(), std::isnan(value) ? 2 : (value > 0) - (value < 0));
  return true;
}

bool add_tensor(const at::Tensor& tensor, Words& words) {
  constexpr c10::DispatchKeySet kLazy({Key::Negative, Key::ZeroTensor});
  const bool is_host_scalar =
      tensor.is_cpu() && tensor.layout() == at::kStrided && tensor.dim() == 0;
  if (!(is_on_device(tensor) || is_host_scalar) || tensor.key_set().has_any(kLazy) ||
      !held_dtype_of(tensor.scalar_type())) {
    return false;
  }
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  const int form = is_host_scalar + tensor.unsafeGetTensorImpl()->is_wrapped_number();
  append(words, sizes.size() << 16 | static_cast<int>(tensor.scalar_type()) << 8 | form << 1 |
                    static_cast<int>(tensor.is_conj()));
  for (size_t axis = 0; axis < sizes.size(); ++axis) append(words, sizes[axis], strides[axis]);
  return true;
}

bool add(const IValue& value, Words& words) {
  if (value.isTensor() && value.toTensor().defined()) return add_tensor(value.toTensor(), words);
  if (value.isTensor() || value.isNone()) {
    words.push_back(kNone);
  } else if (value.isInt()) {
    append(words, kInteger, value.toInt());
  } else if (value.isBool()) {
    append(words, kBool, value.toBool());
  } else if (value.isDouble()) {
    append(words, kReal, std::bit_cast<int64_t>(value.toDouble()));
  } else if (value.isList()) {
    append(words, kList, value.toListRef().size());
    for (const IValue& item : value.toListRef()) {
      if (!add(item, words)) return false;
    }
  } else if (value.isString()) {
    words.push_back(kText);
    append_list(words, value.toStringView());
  } else {
    words.push_back(kDevice);
    return value.isDevice() && value.toDevice().type() == kDeviceType;
  }
  return true;
}

}  // namespace

bool describe(const DeviceOperator& op, Arguments arguments, int64_t settings, Words& signature) {
  signature.clear();
  append(signature, std::bit_cast<int64_t>(&op), settings);
  for (int position = 0; position < count(arguments); ++position) {
    const IValue& value = arguments[position];
    if (op.parameters[position].is_scalar && value.isScalar()) {
      if (!add_parameter(value.toScalar(), signature)) return false;
      signature.push_back(op.is_default(position, value));
      if (value.isComplexDouble()) continue;
      if (!op.entry.structural.has(position) && op.entry.lowering != nullptr) continue;
    }
    if (!add(value, signature)) return false;
  }
  return true;
}

}  // namespace wick::bridge
