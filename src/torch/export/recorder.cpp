#include "torch/export/recorder.h"

#include <cstring>

#include "export/samples.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

thread_local bool sizes_vary = false;

Inputs regions_of(const std::vector<c10::IValue>& weights, bool sees_offsets) {
  const DeviceLock lock = lock_device();
  std::optional<Inputs> regions =
      Inputs::of(weights, {std::vector<bool>(weights.size()), sees_offsets});
  TORCH_CHECK(regions, "wick: the weights of an exported model must be dense CPU tensors");
  return std::move(*regions);
}

}  // namespace

bool is_recording_for_any_size() { return sizes_vary; }

ModelRecorder::ModelRecorder(exporting::Source& source, const std::vector<at::Tensor>& weights,
                             bool sees_offsets, std::vector<format::Number> formulas,
                             Words candidates)
    : source_(source),
      weights_(weights.begin(), weights.end()),
      regions_(regions_of(weights_, sees_offsets)),
      formulas_(std::move(formulas)),
      candidates_(std::move(candidates)),
      boxes_(exporting::family_boxes(source)) {
  std::ranges::reverse(boxes_);
  for (const Region& region : regions_.regions()) {
    const auto* start = static_cast<const char*>(region.tensor->storage().data()) + region.start;
    source_.weights.push_back(
        {Memory(Memory(), const_cast<char*>(start)), region.end - region.start});
  }
}

std::optional<Words> ModelRecorder::next_sizes() {
  if (samples_.empty() && !recordings_.empty()) finish_family();
  while (samples_.empty() && !boxes_.empty()) {
    samples_ = exporting::sample_sizes(source_, boxes_.back(), formulas_, candidates_);
    std::ranges::reverse(samples_);
    if (samples_.empty()) refuse("its conditions rule them out");
  }
  if (!samples_.empty()) return samples_.back();
  return std::nullopt;
}

std::vector<at::Tensor> ModelRecorder::begin() {
  const DeviceLock lock = lock_device();
  capture_ = std::make_unique<Capture>(
      OptionChanges{.numerics = Numerics::Fast, .compile = CompileMode::Always});
  sizes_vary = !source_.model.sizes.empty();
  std::vector<at::Tensor> stand_ins;
  for (const auto& input : source_.model.inputs) {
    c10::DimVector shape;
    for (const format::Axis& axis : input->axes)
      shape.push_back(axis.offset() +
                      (axis.size() < 0 ? 0 : axis.factor() * samples_.back()[axis.size()]));
    stand_ins.push_back(capture_->placeholder(kScalarTypes[input->dtype], shape));
  }
  for (const c10::IValue& weight : capture_->stand_ins(regions_))
    stand_ins.push_back(weight.toTensor());
  return stand_ins;
}

int ModelRecorder::number_of(const Replay::Constant& constant) {
  const int64_t bytes = constant.storage->bytes();
  std::vector<exporting::Weight>& weights = source_.weights;
  for (int number = count(regions_.regions()); number < count(weights); ++number) {
    if (weights[number].bytes == bytes &&
        std::memcmp(weights[number].elements.get(), constant.contents.get(), bytes) == 0)
      return source_.first_weight() + number;
  }
  weights.push_back({constant.contents, bytes});
  return source_.first_weight() + count(weights) - 1;
}

std::vector<int> ModelRecorder::end(const std::vector<at::Tensor>& outputs) {
  const DeviceLock lock = lock_device();
  sizes_vary = false;
  const Replay replay = std::exchange(capture_, nullptr)
                            ->finish(std::vector<c10::IValue>(outputs.begin(), outputs.end()));
  exporting::Recording recording{samples_.back(), replay.trace};
  std::map<const Storage*, int> numbers;
  for (const Replay::Input& input : replay.inputs)
    numbers.emplace(input.storage.get(), count(numbers));
  for (const Replay::Constant& constant : replay.constants)
    numbers.emplace(constant.storage.get(), number_of(constant));
  for (const at::Tensor& output : outputs) {
    numbers.emplace(core_storage(output.storage()).get(),
                    exporting::kFirstOutput + count(recording.output_shapes));
    recording.output_shapes.push_back(output.sizes().vec());
  }
  for (const auto& storage : replay.trace.storages()) {
    const auto number = numbers.find(storage.get());
    recording.storages.push_back(number != numbers.end() ? number->second : -1);
  }
  note_weights(recording);
  samples_.pop_back();
  return library_calls_in(recordings_.emplace_back(std::move(recording)));
}

void ModelRecorder::note_weights(const exporting::Recording& recording) {
  for (int number = 0; const Slot& slot : recording.trace.slots()) {
    const int storage = recording.storages[number++];
    if (storage < 0 || storage >= exporting::kFirstOutput) continue;
    if (storage < source_.first_weight()) {
      source_.model.inputs[storage]->is_written |= slot.is_written;
      continue;
    }
    exporting::Weight& weight = source_.weights[storage - source_.first_weight()];
    weight.is_written |= slot.is_written;
    weight.has_bytes |= slot.dtype == DType::I8;
    TORCH_CHECK(!slot.is_written || storage - source_.first_weight() < count(regions_.regions()),
                "wick: an operator of the model overwrites its own constant");
  }
  for (const Slot& slot : recording.trace.slots()) source_.dtypes.insert(slot.dtype);
}

bool ModelRecorder::writes(const at::Tensor& weight) const {
  for (int number = 0; const Region& region : regions_.regions()) {
    if (source_.weights[number++].is_written && region.tensor->is_alias_of(weight)) return true;
  }
  return false;
}

void ModelRecorder::refuse(std::string reason) {
  const DeviceLock lock = lock_device();
  sizes_vary = false;
  capture_ = nullptr;
  source_.families.push_back({std::move(boxes_.back()), std::move(reason)});
  boxes_.pop_back();
  samples_.clear();
  recordings_.clear();
}

void ModelRecorder::finish_family() {
  source_.families.push_back(generalize(source_, std::move(boxes_.back()),
                                        std::exchange(recordings_, {}), formulas_, candidates_));
  boxes_.pop_back();
}

}  // namespace wick::bridge
