#include "device/library_calls.h"

#include <algorithm>

#include "device/metrics.h"

namespace wick {

std::vector<Footprint> LibraryCalls::footprints(const LibraryCall& call, const Binding& write) {
  std::vector<Footprint> found;
  const Instruction instruction = trace_.decode(call.instruction);
  for (const Argument* tensor : instruction.tensors()) {
    if (!tensor->is_written || tensor->storage != write.storage) continue;
    const View& view = tensor->view;
    found.push_back({write.buffer, size_of(tensor->dtype), view.offset.hint(), hints_of(view.shape),
                     hints_of(view.strides)});
  }
  return found;
}

void LibraryCalls::call(const LibraryCall& call, Buffers& buffers) {
  const Instruction instruction = trace_.decode(call.instruction);
  const std::vector<Binding> operands = joined(call.reads, call.writes);
  const auto address_of = [&](int storage) {
    return buffers.addresses[std::ranges::find(operands, storage, &Binding::storage)->buffer];
  };
  count_library_call(instruction.op->name);
  const std::vector<Memory> results = host_.call_library(instruction, address_of);
  for (const Binding& binding : call.results) {
    for (int i = 0; i < count(results); ++i) {
      if (instruction.results[i].storage == binding.storage)
        buffers.own(binding.buffer, results[i]);
    }
  }
}

}  // namespace wick
