#include "loader/signature.h"

#include "loader/failure.h"

namespace wick::loader {
namespace {

// Of an axis, or any of its terms. It keeps their products within 64 bits.
constexpr int64_t kLargestTerm = int64_t{1} << 31;

bool is_moderate(int64_t number) { return number > -kLargestTerm && number < kLargestTerm; }

wick_port port_of(const flatbuffers::String& name, uint8_t dtype, size_t rank) {
  require_sound(dtype < kDTypeNames.size() && rank <= WICK_MAX_RANK,
                "a tensor has an unknown dtype or too many axes");
  return {.name = name.c_str(), .dtype = dtype, .rank = static_cast<int32_t>(rank)};
}

std::string formula_of(const format::Axis& axis, const format::Size& size) {
  return text(axis.factor() != 1 ? text(axis.factor(), '*') : "", size.name()->string_view(),
              axis.offset() != 0 ? text(std::showpos, axis.offset()) : "");
}

}  // namespace

const char* dtype_name(int dtype) {
  return dtype >= 0 && dtype < count(kDTypeNames) ? kDTypeNames[dtype] : "unknown";
}

std::string description_of(const wick_tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > WICK_MAX_RANK) return text("a rank of ", tensor.rank);
  return text(dtype_name(tensor.dtype), '[', join(std::span(tensor.shape, tensor.rank)), ']');
}

int64_t bytes_of(const wick_tensor& tensor) {
  auto bytes = static_cast<int64_t>(kDTypeSizes[tensor.dtype]);
  for (const int64_t extent : std::span(tensor.shape, tensor.rank)) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      throw Failure(WICK_BAD_TENSOR, "no memory can hold ", description_of(tensor));
  }
  return bytes;
}

Signature::Signature(const format::Model& model) : model_(model) {
  for (const format::Size* size : list(model.sizes())) {
    require_sound(0 <= size->lowest() && size->lowest() <= size->example() &&
                      size->example() <= size->highest() && is_moderate(size->highest()),
                  "a size has a wrong range");
  }
  for (const format::Input* input : list(model.inputs())) add_input(*input);
  for (const format::Output* output : list(model.outputs())) add_output(*output);
}

void Signature::add_input(const format::Input& input) {
  wick_port port = port_of(*input.name(), input.dtype(), list(input.axes()).size());
  port.is_written = input.is_written();
  std::vector<std::string> axes;
  for (int i = 0; i < port.rank; ++i) {
    const format::Axis& axis = item(input.axes(), i);
    if (axis.size() == -1) {
      port.lowest[i] = port.example[i] = port.highest[i] = axis.offset();
      axes.push_back(text(axis.offset()));
      continue;
    }
    require_sound(axis.factor() > 0 && is_moderate(axis.factor()) && is_moderate(axis.offset()),
                  "an axis has a wrong formula");
    const format::Size& size = item(model_.sizes(), axis.size());
    port.lowest[i] = axis.factor() * size.lowest() + axis.offset();
    port.example[i] = axis.factor() * size.example() + axis.offset();
    port.highest[i] = axis.factor() * size.highest() + axis.offset();
    axes.push_back(formula_of(axis, size));
  }
  port.description =
      descriptions_.emplace_back(text(dtype_name(port.dtype), '[', join(axes), ']')).c_str();
  inputs_.push_back(port);
}

void Signature::add_output(const format::Output& output) {
  const auto& example = list(output.example());
  wick_port port = port_of(*output.name(), output.dtype(), example.size());
  std::memcpy(port.example, example.Data(), example.size() * sizeof(int64_t));
  const std::string shape = join(std::span(port.example, port.rank));
  port.description =
      descriptions_.emplace_back(text(dtype_name(port.dtype), '[', shape, ']')).c_str();
  outputs_.push_back(port);
}

Words Signature::sizes_of(std::span<const wick_tensor> inputs) const {
  if (inputs.size() != inputs_.size()) {
    std::vector<const char*> names;
    for (const wick_port& port : inputs_) names.push_back(port.name);
    throw Failure(WICK_BAD_TENSOR, "the model takes ", names.size(),
                  names.size() == 1 ? " input (" : " inputs (", join(names), "), not ",
                  inputs.size());
  }
  Words sizes(list(model_.sizes()).size(), -1);
  std::vector<std::pair<int, int>> setters(sizes.size());  // An input and its axis.
  for (int number = 0; number < count(inputs); ++number) {
    const wick_tensor& tensor = inputs[number];
    const wick_port& port = inputs_[number];
    if (tensor.dtype != port.dtype || tensor.rank != port.rank) {
      throw Failure(WICK_BAD_TENSOR, "input '", port.name, "' must be ", port.description, ", not ",
                    description_of(tensor));
    }
    for (int i = 0; i < port.rank; ++i) {
      const int64_t length = tensor.shape[i];
      const auto refuse = [&](const auto&... wanted) {
        throw Failure(WICK_BAD_TENSOR, "axis ", i, " of input '", port.name, "' must be ",
                      wanted..., ", not ", length, ": it takes ", port.description);
      };
      const format::Axis& axis = item(item(model_.inputs(), number).axes(), i);
      if (axis.size() == -1 && length != axis.offset()) refuse(axis.offset());
      if (axis.size() == -1) continue;
      if (length < port.lowest[i] || length > port.highest[i] ||
          (length - axis.offset()) % axis.factor() != 0) {
        refuse("from ", port.lowest[i], " to ", port.highest[i],
               axis.factor() > 1 ? text(" in steps of ", axis.factor()) : "");
      }
      int64_t& size = sizes[axis.size()];
      if (size < 0) {
        size = (length - axis.offset()) / axis.factor();
        setters[axis.size()] = {number, i};
      }
      if (const int64_t wanted = axis.factor() * size + axis.offset(); length != wanted) {
        const auto [other, its_axis] = setters[axis.size()];
        refuse(wanted, " to agree with axis ", its_axis, " of '", inputs_[other].name, "'");
      }
    }
  }
  return sizes;
}

std::string Signature::describe(const Words& sizes) const {
  std::vector<std::string> parts;
  for (const int64_t size : sizes)
    parts.push_back(text(item(model_.sizes(), parts.size()).name()->string_view(), " = ", size));
  return join(parts);
}

}  // namespace wick::loader
