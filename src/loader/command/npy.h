// NumPy's .npy files.
#pragma once

#include <string>
#include <vector>

#include "wick/runtime.h"

namespace wick::npy {

/// A tensor with its elements.
struct Array {
  wick_tensor tensor{};
  std::vector<char> elements;

  /// Of zeros.
  static Array like(const wick_tensor& model);
};

/// In any version of the format, and either order of axes and of bytes. NumPy has no bfloat16, and
/// saves that of `ml_dtypes` as two opaque bytes, so those stand for it. If the file has a dtype
/// that no model takes, the error says that `wanted` was expected.
Array read(const std::string& path, const std::string& wanted);
void write(const std::string& path, const wick_tensor& tensor);

}  // namespace wick::npy
