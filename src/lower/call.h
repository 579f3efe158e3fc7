// An instruction's arguments, in the types that lowerings take. The generated adapters use it.
#pragma once

#include <optional>

#include "lower/storages.h"

namespace wick {

using OptionalValue = std::optional<Value>;
/// One for each result and then each written argument. Absent results may be anything.
using Results = Values;

/// Thrown by a lowering for a case that it leaves to the framework's kernel.
struct NotLowered {};

/// What the first result will be, for lowerings that cannot tell from their operands.
struct ResultType {
  Graph& graph;
  Shape shape;
  DType dtype;
};

enum class Promotion : uint8_t {
  None,
  /// To the type that the common type computes in. Floats and scalars are not rounded on the way.
  Arithmetic,
  /// Through the common type itself, so that 0.3 beside a bfloat16 tensor is 0.30078125.
  Rounded,
};

class Call {
 public:
  Call(Storages& storages, const Instruction& instruction)
      : storages_(storages), instruction_(instruction) {}

  ResultType result_type() const;
  DType common_type() const { return instruction_.common_type; }
  /// How a tensor lies in its storage. An absent one has no axes.
  const View& view(int position) const { return instruction_.arguments[position].view; }

  /// `T` is Value for a tensor or scalar, Extent, int64_t, double, bool, string_view, or a vector
  /// or optional of those.
  template <typename T>
  T get(int position, Promotion promotion = Promotion::None) {
    T result{};
    read(instruction_.arguments[position], promotion, result);
    return result;
  }

 private:
  void read(const Argument& argument, Promotion promotion, Value& result);
  static void read(const Argument& argument, Promotion, Extent& result) {
    result = argument.extent;
  }
  static void read(const Argument& argument, Promotion, int64_t& result) { result = argument.bits; }
  static void read(const Argument& argument, Promotion, bool& result) {
    result = argument.bits != 0;
  }
  static void read(const Argument& argument, Promotion, double& result) {
    result = std::bit_cast<double>(argument.bits);
  }
  static void read(const Argument& argument, Promotion, std::string_view& result) {
    result = argument.text;
  }

  template <typename T>
  void read(const Argument& argument, Promotion promotion, std::optional<T>& result) {
    if (!argument.is_none()) read(argument, promotion, result.emplace());
  }

  template <typename T>
  void read(const Argument& argument, Promotion promotion, std::vector<T>& result) {
    for (const Argument& item : argument.items) {
      T value{};
      read(item, promotion, value);
      result.push_back(value);
    }
  }

  Storages& storages_;
  const Instruction& instruction_;
};

}  // namespace wick
