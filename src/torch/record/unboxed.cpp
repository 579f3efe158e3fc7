#include "torch/record/unboxed.h"

#include <torch/library.h>

namespace wick::bridge {
namespace {

using at::Tensor;
using T = const Tensor&;
using S = const at::Scalar&;

template <typename... Others>
torch::CppFunction kernel_for(const DeviceOperator& op) {
  if (op.targets.empty())
    return torch::CppFunction(
        [&op](T self, Others... others) { return record_unboxed(op, self, others...); });
  return torch::CppFunction([&op](Tensor& self, Others... others) -> Tensor& {
    record_unboxed(op, self, others...);
    return self;
  });
}

/// A letter for each argument.
std::string spelling_of(const c10::FunctionSchema& schema) {
  std::string letters;
  for (const c10::Argument& argument : schema.arguments()) {
    const c10::TypeKind kind = argument.real_type()->kind();
    letters += kind == c10::TypeKind::TensorType   ? 'T'
               : kind == c10::TypeKind::NumberType ? 'S'
                                                   : '?';
  }
  return letters;
}

}  // namespace

bool register_unboxed(torch::Library& aten, const DeviceOperator& op) {
  using Maker = torch::CppFunction (*)(const DeviceOperator&);
  static constexpr std::array<std::pair<std::string_view, Maker>, 7> kMakers = {{
      {"T", kernel_for<>},
      {"TT", kernel_for<T>},
      {"TS", kernel_for<S>},
      {"TTT", kernel_for<T, T>},
      {"TTS", kernel_for<T, S>},
      {"TSS", kernel_for<S, S>},
      {"TTTSS", kernel_for<T, T, S, S>},
  }};
  const c10::FunctionSchema& schema = op.handle.schema();
  const auto* maker =
      std::ranges::find(kMakers, spelling_of(schema), [](const auto& each) { return each.first; });
  const auto is_written = [](const Parameter& parameter) { return parameter.is_written; };
  const bool is_in_place = op.entry.form == TableEntry::Form::InPlace;
  if (maker == kMakers.end() || schema.returns().size() != 1 ||
      schema.returns()[0].type()->kind() != c10::TypeKind::TensorType ||
      std::ranges::count_if(op.parameters, is_written) != (is_in_place ? 1 : 0))
    return false;
  aten.impl(std::string(op.entry.name).c_str(), maker->second(op));
  return true;
}

}  // namespace wick::bridge
