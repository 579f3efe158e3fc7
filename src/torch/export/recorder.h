// Records a model at the sizes that an export needs, and gathers them into its source.
#pragma once

#include "export/generalize.h"
#include "torch/compile/capture.h"

namespace wick::bridge {

/// Whether this thread's calls stand for other sizes too, so that no shortcut may depend on theirs.
bool is_recording_for_any_size();

/// One thread uses it. For each of the `next_sizes`: `begin`, the model's calls, and then `end` or
/// `refuse`. The example's come first.
class ModelRecorder {
 public:
  /// The source has its sizes, conditions and inputs. `candidates` are as in `generalize`.
  ModelRecorder(exporting::Source& source, const std::vector<at::Tensor>& weights,
                bool sees_offsets, std::vector<format::Number> formulas, Words candidates);

  /// Nothing once the source is complete.
  std::optional<Words> next_sizes();
  /// The stand-ins of the inputs, and then of the weights.
  std::vector<at::Tensor> begin();
  int calls() const { return capture_->calls(); }
  /// Each output must be contiguous, and alone in a new storage. It gives the calls that would need
  /// PyTorch's kernels.
  std::vector<int> end(const std::vector<at::Tensor>& outputs);
  /// Whether any recording has written that weight's storage.
  bool writes(const at::Tensor& weight) const;
  /// The model cannot take these sizes, nor any others of their family.
  void refuse(std::string reason);

 private:
  /// Numbers what operators have sent from the host among the weights.
  int number_of(const Replay::Constant& constant);
  void note_weights(const exporting::Recording& recording);
  void finish_family();

  exporting::Source& source_;
  std::vector<c10::IValue> weights_;
  Inputs regions_;
  std::vector<format::Number> formulas_;
  Words candidates_;
  /// The last of each is next.
  std::vector<exporting::Box> boxes_;
  std::vector<Words> samples_;
  std::vector<exporting::Recording> recordings_;
  std::unique_ptr<Capture> capture_;
};

}  // namespace wick::bridge
