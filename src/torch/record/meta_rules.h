// PyTorch's own C++ rules for the geometry of results. The generator writes the calls.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <map>
#include <string_view>
#include <tuple>
#include <vector>

namespace wick::bridge {

using Arguments = c10::ArrayRef<c10::IValue>;
/// From meta tensors to meta tensors.
using MetaRule = std::vector<at::Tensor> (*)(Arguments);

/// By the name of the functional form.
std::map<std::string_view, MetaRule> meta_rules();
/// Operators with a CPU kernel, which PyTorch would decompose for any other device.
std::vector<std::string_view> shadowed_operators();

template <typename T>
T unbox(const c10::IValue& value) {
  return value.to<T>();
}

/// An optional list that lends itself as an optional reference, for the length of a call.
template <typename T>
struct OptionalList {
  explicit OptionalList(const c10::IValue& value)
      : items(value.to<std::optional<std::vector<T>>>()) {}
  operator std::optional<c10::ArrayRef<T>>() const {
    return items;
  }                                            // NOLINT(google-explicit-constructor)
  operator c10::OptionalArrayRef<T>() const {  // NOLINT(google-explicit-constructor)
    return items ? c10::OptionalArrayRef<T>(*items) : std::nullopt;
  }

  std::optional<std::vector<T>> items;
};

inline std::vector<at::Tensor> tensors_of(const at::Tensor& result) { return {result}; }

template <typename... Tensors>
std::vector<at::Tensor> tensors_of(const std::tuple<Tensors...>& results) {
  return std::apply([](const auto&... each) { return std::vector<at::Tensor>{each...}; }, results);
}

}  // namespace wick::bridge
