// Checks one execution against the framework's kernels, and finds the operator that is at fault.
//
// Results differ by rounding, and a program can magnify that without limit: at the kink of a ReLU,
// in an argmax, or where Adam divides a gradient by itself. So a difference is a fault only if it
// is well beyond what nudging the operands does to the framework's own result, and if some
// operator gives it from operands that both sides share.
#pragma once

#include <map>
#include <optional>

#include "device/program_cache.h"
#include "inspect/block.h"
#include "inspect/excerpt.h"

namespace wick {

/// The contents of storages, by slot. Memory that another snapshot shares is never written.
using Snapshot = std::map<int, Block>;

class Oracle {
 public:
  virtual ~Oracle() = default;

  /// Runs the framework's kernel, and leaves its results in `storages`. Throws if the kernel does,
  /// or if a result has another geometry than the instruction says.
  virtual void run(const Instruction& instruction, const Snapshot& storages) = 0;
  /// Whether generated code gives the kernel's bits.
  virtual bool rounds_alike(const Operator& op) const = 0;
};

struct Fault {
  int position = 0;
  /// What is wrong with the operator there.
  std::string problem;
  /// The shortest run of instructions that shows it, what they start from, and the slot to check.
  Range range;
  Snapshot inputs;
  int slot = -1;
  double allowance = 0;
};

class Verification {
 public:
  /// Make it just before the trace runs. `tolerance` is relative to a storage's largest magnitude,
  /// and by default depends on its dtype.
  Verification(const DeviceTrace& trace, Runner& runner, Oracle& oracle, ProgramCache& programs,
               std::optional<double> tolerance);

  /// Call it once the trace has run.
  std::optional<Fault> find_fault();

 private:
  bool is_needed(int slot, int end) const { return is_held_[slot] || last_use_[slot] >= end; }
  Block block_of(int slot, Memory memory) const;
  double tolerance_of(DType dtype) const;

  Snapshot by_oracle(Snapshot state, Range range, int nudge = 0) const;
  Snapshot by_compiler(Snapshot state, Range range) const;

  /// Judges what the range made of `state`.
  std::optional<Fault> judge(const Snapshot& got, const Snapshot& state, Range range) const;
  std::optional<Fault> judge(const Snapshot& state, Range range) const {
    return judge(by_compiler(state, range), state, range);
  }
  double rounding_of_operands(const Snapshot& state, Range range) const;
  bool may_spread_nan(const Snapshot& state, Range range) const;

  std::optional<Fault> fault_of_one_operator() const;
  std::optional<Fault> fault_of_fusion() const;

  const DeviceTrace& trace_;
  Runner& runner_;
  Oracle& oracle_;
  ProgramCache& programs_;
  std::optional<double> tolerance_;
  std::vector<Instruction> instructions_;
  // By slot.
  std::vector<bool> is_held_;
  std::vector<int> last_use_;
  Snapshot start_;
};

}  // namespace wick
