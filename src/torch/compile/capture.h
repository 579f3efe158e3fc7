// Records a compiled graph's calls as the device does, but runs none of them.
#pragma once

#include "device/options.h"
#include "device/recorder.h"
#include "torch/compile/replay.h"
#include "torch/tensor/aliases.h"

namespace wick::bridge {

/// While it lives, this thread's calls on device tensors go into a Replay. One that would need the
/// values of its operands throws instead. Make, use and destroy it under the device lock.
class Capture {
 public:
  explicit Capture(const OptionChanges& changes);
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// This thread's, if it has one.
  static Capture* active();

  /// The device tensors to make the calls on.
  std::vector<c10::IValue> stand_ins(const Inputs& inputs);
  /// One more input, which is contiguous and stands for no tensor that exists.
  at::Tensor placeholder(c10::ScalarType type, c10::IntArrayRef sizes);
  int calls() { return recorder_.trace().size(); }
  /// Takes the place of running a call at once, which only a random fill can do without.
  void postpone(const c10::OperatorHandle& op, torch::jit::Stack& stack);
  Replay finish(c10::ArrayRef<c10::IValue> outputs);

 private:
  PlainKernels plain_;
  bool had_autograd_threads_;
  Recorder recorder_;
  Replay replay_;
};

}  // namespace wick::bridge
