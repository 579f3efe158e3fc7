#include "torch/operators/collectives.h"

#include <torch/library.h>

#include <torch/csrc/distributed/c10d/Work.hpp>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "device/recorder.h"
#include "torch/inspect/request.h"
#include "torch/record/encode.h"
#include "torch/tensor/aliases.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;
using c10::ivalue::Future;
using Key = c10::DispatchKey;

/// The device memory that a backend works on, in its own threads, until a collective is done.
class Loan {
 public:
  /// Call it under the device lock.
  Tensor to_host(const Tensor& tensor, bool is_written) {
    if (!is_on_device(tensor)) return tensor;
    check_within_storage(tensor);
    // A deferred write to another part of the storage could carry old bytes over the backend's.
    if (is_written) leases_.push_back(lease_to_host(tensor.storage()));
    Storage& core = *core_storage(tensor.storage());
    Recorder::settle(core, false);
    Tensor alias = alias_tensor(alias_storage(core.memory(), core.bytes()), tensor);
    return operands_.emplace_back(tensor, std::move(alias)).second;
  }

  /// A backend's results are its operands, views of them, or tensors of its own.
  Tensor to_device(const Tensor& result) const {
    for (const auto& [device, host] : operands_) {
      if (host.is_same(result)) return device;
      if (!host.is_alias_of(result)) continue;
      return make_tensor(device.storage(), result.scalar_type(), result.sizes(), result.strides(),
                         result.storage_offset());
    }
    return result.to(the_device());
  }

  IValue to_device(const IValue& results) const {
    return map_tensors(results, [this](const Tensor& result) { return to_device(result); });
  }

  /// Operators on the results can be deferred again. Any thread may call it, and more than once.
  void end() {
    if (!has_ended_.exchange(true)) leases_.clear();
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> operands_;
  std::vector<Lease> leases_;
  std::atomic<bool> has_ended_ = false;
};

/// A backend's work, with device tensors for results. The loan ends when anyone learns that the
/// work is done, which is the earliest that they may use those.
class DeviceWork final : public c10d::Work {
 public:
  DeviceWork(c10::intrusive_ptr<Work> work, std::shared_ptr<Loan> loan)
      : Work(-1, work->retrieveOpType()), work_(std::move(work)), loan_(std::move(loan)) {}

  bool isCompleted() override { return end_if(work_->isCompleted()); }
  bool wait(std::chrono::milliseconds timeout) override {
    const bool is_done = end_if(work_->wait(timeout));
    Work::synchronize();  // Takes this off the list of unawaited collectives.
    return is_done;
  }

  std::vector<Tensor> result() override {
    return loan_->to_device(IValue(work_->result())).toTensorVector();
  }

  c10::intrusive_ptr<Future> getFuture() override {
    const c10::intrusive_ptr<Future> inner = work_->getFuture();
    const auto finish = [loan = loan_](Future& done) {
      loan->end();
      return loan->to_device(done.value());
    };
    return inner->then(finish, inner->elementType());
  }

  bool isSuccess() const override { return work_->isSuccess(); }
  std::exception_ptr exception() const override { return work_->exception(); }
  int sourceRank() const override { return work_->sourceRank(); }
  void synchronize() override { work_->synchronize(); }
  void abort() override { work_->abort(); }
  c10::intrusive_ptr<Future> getFutureResult() override { return work_->getFutureResult(); }
  float getDuration() const override { return work_->getDuration(); }
  uint64_t getSequencenumber() const override { return work_->getSequencenumber(); }

 private:
  bool end_if(bool is_done) {
    if (is_done) loan_->end();
    return is_done;
  }

  c10::intrusive_ptr<Work> work_;
  std::shared_ptr<Loan> loan_;
};

/// The schemas declare no writes, but their names tell.
bool is_written(const c10::FunctionSchema& schema, size_t position) {
  return schema.name() != "c10d::send" && !schema.arguments()[position].name().starts_with("input");
}

/// Hands the group's backend for the device CPU aliases, so that nothing is copied.
void communicate(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, Key::BackendSelect);
  if (!keys.has(Key::PrivateUse1)) return op.redispatchBoxed(keys, stack);
  const c10::FunctionSchema& schema = op.schema();
  const size_t first = stack->size() - schema.arguments().size();
  const auto loan = std::make_shared<Loan>();
  {
    const Request request(Purpose::RawAccess);
    const DeviceLock lock = lock_device();
    // After an error eager would have sent nothing.
    Recorder::current().check();
    for (size_t position = 0; position < schema.arguments().size(); ++position) {
      IValue& value = (*stack)[first + position];
      value = map_tensors(value, [&](const Tensor& tensor) {
        return loan->to_host(tensor, is_written(schema, position));
      });
    }
  }
  {
    const PlainKernels plain;
    op.redispatchBoxed(keys, stack);
  }
  for (size_t position = first; position + 1 < stack->size(); ++position)
    (*stack)[position] = loan->to_device((*stack)[position]);
  if (auto work = stack->back().toCustomClass<c10d::Work>()) {
    stack->back() =
        c10::intrusive_ptr<c10d::Work>(c10::make_intrusive<DeviceWork>(std::move(work), loan));
  }
}

}  // namespace

void register_collectives(torch::Library& c10d) {
  // Without a timer for its statistics, DistributedDataParallel warns.
  c10d::TimerRegistry()->Register(kDeviceType, [](c10::Device) {
    return c10d::TimerRegistry()->Create(at::kCPU, c10::Device(at::kCPU));
  });
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name :
       dispatcher.getRegistrationsForDispatchKey(Key::PrivateUse1)) {
    if (!name.name.starts_with("c10d::")) continue;
    c10d.impl(c10::toString(name).c_str(),
              torch::CppFunction::makeFromBoxedFunction<communicate>());
  }
}

}  // namespace wick::bridge
