// A captured trace, which runs again and again on other CPU tensors.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "device/runner.h"
#include "torch/compile/inputs.h"

namespace wick::bridge {

/// Use it under the device lock, for one run at a time. Between runs its storages hold no memory,
/// unless they are frozen.
struct Replay {
  struct Input {
    c10::Storage stand_in;
    std::shared_ptr<Storage> storage;
    bool is_frozen = false;
    bool is_written = false;
  };

  /// A random fill. None depends on a value, so they all come before the trace, in their order.
  struct Draw {
    c10::OperatorHandle op;
    /// The first is a CPU tensor without memory, which gives the target's geometry.
    torch::jit::Stack arguments;
    std::shared_ptr<Storage> storage;
  };

  /// What an operator's own code sent from the host.
  struct Constant {
    std::shared_ptr<Storage> storage;
    Memory contents;
  };

  struct Output {
    c10::IValue model;  // A device tensor, or else the output itself.
    int input = -1;     // The region that it is a view of, if any,
    int fresh = -1;     // or its place in `fresh`.
  };

  /// `plan` is null if the trace is empty. A failure is needless if PyTorch's kernels have none.
  std::vector<c10::IValue> run(const Inputs& given, const Executable* plan,
                               const std::function<void()>& on_needless_failure) const;

  /// One that can run at the same time. They share only what is frozen.
  Replay twin() const;

  DeviceTrace trace;
  std::vector<Input> inputs;  // By region.
  std::vector<Draw> draws;
  std::vector<Constant> constants;
  std::vector<Output> outputs;
  std::vector<std::shared_ptr<Storage>> fresh;
};

}  // namespace wick::bridge
