// What a model takes and gives, and the checks of a caller's tensors against that.
#pragma once

#include <deque>
#include <span>
#include <string>

#include "loader/numbers.h"
#include "wick/runtime.h"

namespace wick::loader {

inline constexpr std::array<const char*, 10> kDTypeNames = {
    "bool",  "uint8",   "int8",     "int16",   "int32",
    "int64", "float16", "bfloat16", "float32", "float64"};
inline constexpr std::array<size_t, 10> kDTypeSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};

const char* dtype_name(int dtype);
/// Such as `float32[2, 3]`.
std::string description_of(const wick_tensor& tensor);
/// The tensor must have passed a check.
int64_t bytes_of(const wick_tensor& tensor);

class Signature {
 public:
  explicit Signature(const format::Model& model);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const std::vector<wick_port>& inputs() const { return inputs_; }
  const std::vector<wick_port>& outputs() const { return outputs_; }

  /// The model's sizes, as these inputs set them. It throws if they are not what the model takes.
  Words sizes_of(std::span<const wick_tensor> inputs) const;
  /// Such as `batch = 2, length = 7`.
  std::string describe(const Words& sizes) const;

 private:
  void add_input(const format::Input& input);
  void add_output(const format::Output& output);

  const format::Model& model_;
  std::vector<wick_port> inputs_;
  std::vector<wick_port> outputs_;
  std::deque<std::string> descriptions_;
};

}  // namespace wick::loader
