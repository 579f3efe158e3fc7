#include "loader/session.h"

#include "loader/failure.h"
#include "runtime/run.h"

namespace wick::loader {
namespace {

using format::Role;

// It trades memory against laying a program out again, which takes a fraction of a millisecond.
constexpr size_t kMostShapes = 16;

void require_data(const wick_tensor& tensor, const char* kind, const wick_port& port) {
  if (tensor.data == nullptr && bytes_of(tensor) > 0)
    throw Failure(WICK_BAD_ARGUMENT, kind, " '", port.name, "' has no data");
  if (std::bit_cast<uintptr_t>(tensor.data) % kDTypeSizes[tensor.dtype] != 0)
    throw Failure(WICK_BAD_ARGUMENT, kind, " '", port.name, "' is not aligned to its elements");
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)), pool_(threads), context_(pool_), ready_(kMostShapes) {
  for (const format::Stored* stored : list(model_->file().model().stored()))
    state_.push_back(stored->is_state() ? allocate(static_cast<int64_t>(stored->bytes()))
                                        : nullptr);
  reset();
}

void Session::reset() {
  const File& file = model_->file();
  for (int index = 0; index < count(state_); ++index) {
    if (state_[index]) file.decode(item(file.model().stored(), index), state_[index].get());
  }
}

Session::Ready& Session::ready_for(Tensors inputs, size_t outputs) {
  const Signature& signature = model_->signature();
  const Words sizes = signature.sizes_of(inputs);
  if (const size_t wanted = signature.outputs().size(); outputs != wanted) {
    throw Failure(WICK_BAD_TENSOR, "the model gives ", wanted, wanted == 1 ? " output" : " outputs",
                  ", not ", outputs);
  }
  if (Ready* known = ready_.find(sizes)) return *known;
  return ready_.insert(sizes, {model_->prepare(inputs, sizes, pool_.threads())});
}

void Session::bind_own(Ready& ready) {
  Buffers buffers;
  buffers.reset(ready.instance.image.interface.buffers);
  model_->bind_weights(ready.instance, buffers, pool_);
  for (int id = 0; const format::Buffer* buffer : list(ready.instance.program->buffers())) {
    void*& address = buffers.addresses[id++];
    if (buffer->role() == Role::Parameters) address = ready.instance.parameters.data();
    if (buffer->role() == Role::Stored && address == nullptr)
      address = state_[buffer->index()].get();
  }
  ready.buffers = std::move(buffers);
}

void Session::measure(Tensors inputs, std::span<wick_tensor> outputs) {
  std::ranges::copy(ready_for(inputs, outputs.size()).outputs, outputs.begin());
}

void Session::run_into(Tensors inputs, Tensors outputs) {
  Ready& ready = ready_for(inputs, outputs.size());
  const Signature& signature = model_->signature();
  for (int i = 0; i < count(inputs); ++i) require_data(inputs[i], "input", signature.inputs()[i]);
  for (int i = 0; i < count(outputs); ++i) {
    const wick_tensor& wanted = ready.outputs[i];
    if (outputs[i].dtype != wanted.dtype || outputs[i].rank != wanted.rank ||
        !std::equal(wanted.shape, wanted.shape + wanted.rank, outputs[i].shape)) {
      throw Failure(WICK_BAD_TENSOR, "output '", signature.outputs()[i].name, "' must be ",
                    description_of(wanted), ", not ", description_of(outputs[i]));
    }
    require_data(outputs[i], "output", signature.outputs()[i]);
  }
  if (ready.buffers.addresses.empty()) bind_own(ready);
  for (int id = 0; const format::Buffer* buffer : list(ready.instance.program->buffers())) {
    void*& address = ready.buffers.addresses[id++];
    if (buffer->role() == Role::Input) address = inputs[buffer->index()].data;
    if (buffer->role() == Role::Output) address = outputs[buffer->index()].data;
  }
  const Image& image = ready.instance.image;
  const Outcome outcome = wick::run(image, ready.buffers, context_);
  arena_bytes_ =
      std::max(arena_bytes_, image.arena_bytes + pool_.threads() * image.workspace_bytes);
  if (outcome.error) std::rethrow_exception(outcome.error);
  if (!outcome.is_complete)
    throw Failure(WICK_BAD_VALUE, ready.instance.messages[outcome.phases_begun - 1]);
}

void Session::run(Tensors inputs, std::span<wick_tensor> outputs) {
  std::vector<wick_tensor> own(outputs.size());
  measure(inputs, own);
  std::vector<Memory> results;
  for (wick_tensor& output : own)
    output.data = results.emplace_back(allocate(bytes_of(output))).get();
  run_into(inputs, own);
  std::ranges::copy(own, outputs.begin());
  results_ = std::move(results);
}

}  // namespace wick::loader
