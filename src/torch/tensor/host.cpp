#include "torch/tensor/host.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/view_as_real.h>
#include <omp.h>

#include <algorithm>

#include "runtime/cpu_quota.h"
#include "support/clock.h"
#include "torch/inspect/request.h"
#include "torch/record/encode.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/profiling.h"
#include "torch/tensor/settings.h"

namespace wick::bridge {
namespace {

/// The bytes that an argument reaches, from the start of its storage.
int64_t reach(const Argument& tensor) {
  return static_cast<int64_t>(at::detail::computeStorageNbytes(
      numbers_of(tensor.view.shape), numbers_of(tensor.view.strides), size_of(tensor.dtype),
      tensor.view.offset.hint()));
}

/// The result's memory, laid out as was promised when the call was recorded.
Memory memory_as_promised(const at::Tensor& result, const Argument& promise,
                          std::string_view name) {
  const c10::DimVector sizes = numbers_of(promise.view.shape);
  const c10::DimVector strides = numbers_of(promise.view.strides);
  TORCH_CHECK(result.defined() && result.sizes() == c10::IntArrayRef(sizes), "wick: ", name,
              " was predicted to give shape ", c10::IntArrayRef(sizes), " but gave ",
              result.defined() ? c10::str(result.sizes()) : "nothing",
              ". Please report this; WICK_COMPILE=never avoids it.");
  bool matches = result.scalar_type() == scalar_type_of(promise.dtype) && !result.is_neg() &&
                 result.storage_offset() == 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    matches &= sizes[axis] == 1 || result.strides()[axis] == strides[axis];
  }
  if (matches && result.use_count() == 1 && result.storage().use_count() == 1) {
    return adopt(result.storage(), false);
  }
  Memory memory = allocate(reach(promise));
  alias_tensor(alias_storage(memory, reach(promise)), scalar_type_of(promise.dtype), sizes, strides,
               0)
      .copy_(result);
  return memory;
}

/// An error keeps eager's type and words, and gains what its traceback cannot tell.
void call_kernel(const Operator& op, torch::jit::Stack& stack) {
  const auto origin = [&] {
    return c10::str("wick: ", op.name, " was recorded earlier and failed when it ran; ",
                    "set WICK_COMPILE=never to stop at its line");
  };
  try {
    static_cast<const TracedOperator&>(op).owner->handle.callBoxed(stack);
  } catch (c10::Error& error) {
    error.add_context(origin());
    throw;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(c10::str(error.what(), " (", origin(), ")"));
  } catch (const std::bad_alloc& error) {
    // Eager raises a RuntimeError, where an older `torch.ops` would make this a MemoryError.
    throw std::runtime_error(c10::str(error.what(), " (", origin(), ")"));
  }
}

/// A CPU storage for each slot that an instruction uses, as long as its tensors reach.
class Aliases {
 public:
  Aliases(const Instruction& instruction, const std::function<void*(int)>& address_of) {
    for (const Argument* tensor : instruction.tensors())
      aliases_.push_back({tensor->storage, reach(*tensor)});
    // Of those for one slot, the longest comes first.
    std::ranges::sort(aliases_, {},
                      [](const Alias& each) { return std::pair(each.slot, -each.bytes); });
    const auto are_alike = [](const Alias& a, const Alias& b) { return a.slot == b.slot; };
    aliases_.erase(std::unique(aliases_.begin(), aliases_.end(), are_alike), aliases_.end());
    for (Alias& alias : aliases_) {
      alias.storage = alias_storage({Memory(), alias.bytes > 0 ? address_of(alias.slot) : nullptr},
                                    alias.bytes);
    }
  }

  const c10::Storage& of(int slot) const {
    return std::ranges::lower_bound(aliases_, slot, {}, &Alias::slot)->storage;
  }

 private:
  struct Alias {
    int slot;
    int64_t bytes;
    c10::Storage storage;
  };

  c10::SmallVector<Alias, 4> aliases_;
};

/// Those in this thread's affinity mask that the container's quota pays for. Either can change.
int usable_cores() {
  constexpr std::chrono::seconds kShelfLife{1};
  struct Count {
    int cores = 0;
    Clock::time_point expiry;
  };
  constinit thread_local Count count;
  if (const Clock::time_point now = Clock::now(); now >= count.expiry) {
    const int in_mask = omp_get_num_procs();
    count = {std::min(in_mask, cores_in_quota().value_or(in_mask)), now + kShelfLife};
  }
  return count.cores;
}

class TorchHost final : public Host {
 public:
  int64_t settings() const override { return current_settings(); }
  void apply_settings(int64_t word) override { bridge::apply_settings(word); }

  bool is_deterministic() const override { return at::globalContext().deterministicAlgorithms(); }

  int cores() const override { return usable_cores(); }
  int threads() const override {
    const int asked = at::get_num_threads();
    return asked > 1 ? std::min(asked, usable_cores()) : asked;
  }

  void run_team(int threads, const Work& work) override {
#pragma omp parallel num_threads(threads)
    work(omp_get_thread_num());
  }

  std::vector<Memory> call_library(const Instruction& instruction,
                                   const std::function<void*(int)>& address_of) override {
    const Request request(Purpose::LibraryCall, instruction.op->name, &instruction);
    const PlainKernels plain;
    const DeviceWork work;
    const Aliases aliases(instruction, address_of);
    torch::jit::Stack stack = decode(instruction, [&](int slot) { return aliases.of(slot); });
    call_kernel(*instruction.op, stack);

    std::vector<Memory> results;
    for (const Argument& promise : instruction.results) {
      at::Tensor& result = stack[results.size()].toTensor();
      if (result.defined() && result.is_complex()) result = at::view_as_real(result.resolve_conj());
      results.push_back(promise.is_tensor()
                            ? memory_as_promised(result, promise, instruction.op->name)
                            : Memory());
    }
    return results;
  }
};

}  // namespace

Host& torch_host() {
  static auto* host = new TorchHost;
  return *host;
}

}  // namespace wick::bridge
