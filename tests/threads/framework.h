// A framework of a few operators on matrices, which records on the device as the bridge does. Each
// tensor also has the values that eager would give it. They are small whole numbers, and so exact.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "device/storage.h"

namespace wick::toy {

inline constexpr int64_t kWidth = 64;
using Elements = std::vector<float>;

struct Tensor {
  /// Its deleter tells the device that the last tensor is gone.
  std::shared_ptr<const std::shared_ptr<Storage>> storage;
  Elements expected;
};

/// Of the calling thread.
struct Settings {
  int threads = 2;
  bool must_compile = true;
  /// They are called inside `negated`'s kernel, and inside `doubled`'s lowering.
  std::function<void()> in_library;
  std::function<void()> in_compiler;
};
inline thread_local Settings settings;

Tensor from_host(Elements elements);
/// A square matrix that moves each column on by `shift`.
Tensor rotation(int shift);
Elements read(const Tensor& x);

Tensor product(const Tensor& x, const Tensor& weight);
Tensor plus(const Tensor& x, float term);
Tensor doubled(const Tensor& x);
/// A library call.
Tensor negated(const Tensor& x);
/// Fails when it runs, if an element is above the limit. The error's text is the limit.
Tensor checked(const Tensor& x, float limit);
/// It leaves the target's expected values to the caller, who may share them with other threads.
void copy_into(const Tensor& target, const Tensor& source);

}  // namespace wick::toy
