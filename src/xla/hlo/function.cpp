#include "xla/hlo/function.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"
#include "xla/hlo/operations.h"

namespace wick::xla {
namespace {

// By DType.
constexpr std::array<std::string_view, 10> kTypeNames = {"i1",  "ui8", "i8",   "i16", "i32",
                                                         "i64", "f16", "bf16", "f32", "f64"};

std::string names_of(const Tensors& tensors) {
  std::string names;
  for (const Tensor& tensor : tensors) names += (names.empty() ? "" : ", ") + tensor.name;
  return names;
}

std::string types_of(const Tensors& tensors) {
  std::string types;
  for (const Tensor& tensor : tensors)
    types += (types.empty() ? "" : ", ") + type_text(tensor.dtype, tensor.shape);
  return types;
}

}  // namespace

int64_t Tensor::numel() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Tensor Function::argument(Array array) {
  module_.arguments.push_back({array});
  return {this, text("%arg", module_.arguments.size() - 1), array.dtype, {array.length}};
}

Tensor Function::add(std::string_view op, const Tensors& operands, DType dtype, const Words& shape,
                     const std::string& attributes, const std::string& region) {
  return add_all(op, operands, {{this, "", dtype, shape}}, attributes, region)[0];
}

Tensors Function::add_all(std::string_view op, const Tensors& operands, Tensors results,
                          const std::string& attributes, const std::string& region) {
  const bool is_single = results.size() == 1;
  std::string line = '"' + std::string(op) + "\"(" + names_of(operands) + ')';
  if (!region.empty()) line += " ({" + region + "})";
  if (!attributes.empty()) line += " {" + attributes + '}';
  line += " : (" + types_of(operands) + ") -> " +
          (is_single ? types_of(results) : '(' + types_of(results) + ')');
  const auto [entry, is_new] = names_.try_emplace(line, prefix_ + std::to_string(names_.size()));
  if (is_new) {
    body_ += "    " + entry->second + (is_single ? "" : text(':', results.size())) + " = " + line;
    if (!origin.empty()) body_.append("  // ").append(origin);
    body_ += '\n';
  }
  for (int i = 0; i < count(results); ++i) {
    results[i].name = entry->second + (is_single ? "" : text('#', i));
    results[i].is_constant = std::ranges::all_of(operands, &Tensor::is_constant);
  }
  return results;
}

std::string Function::region(const Tensors& models,
                             const std::function<Tensors(const Tensors&)>& write) {
  Function inner;
  inner.prefix_ = prefix_ + "in";
  Tensors arguments;
  std::vector<std::string> declared;
  for (const Tensor& model : models) {
    arguments.push_back(
        {&inner, text(inner.prefix_, "arg", arguments.size()), model.dtype, model.shape});
    declared.push_back(text(arguments.back().name, ": ", type_text(model.dtype, model.shape)));
  }
  const Tensors results = write(arguments);
  return text("^bb0(", join(declared), "):\n", inner.body_, "    \"stablehlo.return\"(",
              names_of(results), ") : (", types_of(results), ") -> ()");
}

Module Function::finish(const Tensors& results) && {
  origin = {};
  Tensors flat;
  for (const Tensor& result : results) {
    flat.push_back(reshape(result, {result.numel()}));
    module_.results.push_back({result.dtype, result.numel()});
  }
  std::vector<std::string> arguments;
  for (const auto& [array, heir] : module_.arguments) {
    arguments.push_back(text("\n      %arg", arguments.size(), ": ",
                             type_text(array.dtype, {array.length}),
                             heir < 0 ? "" : text(" {tf.aliasing_output = ", heir, " : i32}")));
  }
  module_.text = text("module @wick {\n  func.func @main(", join(arguments, ","), ")\n      -> (",
                      types_of(flat), ") {\n", body_, "    return ", names_of(flat), " : ",
                      types_of(flat), "\n  }\n}\n");
  return std::move(module_);
}

std::string type_text(DType dtype, const Words& shape) {
  std::string type = "tensor<";
  for (const int64_t extent : shape) type += std::to_string(extent) + 'x';
  return type.append(kTypeNames[static_cast<int>(dtype)]) + '>';
}

std::string list_text(const Words& numbers) { return '[' + join(numbers) + ']'; }

std::string array_text(const Words& numbers) {
  return numbers.empty() ? "array<i64>" : "array<i64: " + join(numbers) + '>';
}

std::string padding_text(const Words& before, const Words& after) {
  std::vector<std::string> pairs(before.size());
  for (int i = 0; i < count(before); ++i) pairs[i] = list_text({before[i], after[i]});
  return text("dense<", pairs.empty() ? "" : '[' + join(pairs) + ']', "> : tensor<", pairs.size(),
              "x2xi64>");
}

}  // namespace wick::xla
