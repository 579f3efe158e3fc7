#include "framework.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "../runtime/threads.h"
#include "cpu/backend.h"
#include "device/fork.h"
#include "device/recorder.h"
#include "device/runner.h"
#include "ir/build.h"
#include "lower/call.h"

namespace wick::toy {
namespace {

/// Every operator takes a matrix, a second one, and a number.
struct ToyOperator : Operator {
  Elements (*kernel)(Elements x, const Elements& other, float number);
};

Elements each_of(Elements x, const std::function<float(float)>& change) {
  std::ranges::transform(x, x.begin(), change);
  return x;
}

const ToyOperator kProduct{
    {"product",
     [](Call& call) -> Results { return {matmul(call.get<Value>(0), call.get<Value>(1))}; }},
    [](Elements x, const Elements& weight, float) {
      for (auto row = x.begin(); row != x.end(); row += kWidth)
        std::rotate(row, row + (kWidth - (std::ranges::find(weight, 1) - weight.begin())),
                    row + kWidth);
      return x;
    }};
const ToyOperator kPlus{
    {"plus", [](Call& call) -> Results { return {call.get<Value>(0) + call.get<Value>(2)}; }},
    [](Elements x, const Elements&, float term) {
      return each_of(std::move(x), [=](float v) { return v + term; });
    }};
const ToyOperator kDoubled{{"doubled",
                            [](Call& call) -> Results {
                              if (settings.in_compiler) settings.in_compiler();
                              return {call.get<Value>(0) * 2};
                            }},
                           [](Elements x, const Elements&, float) {
                             return each_of(std::move(x), [](float v) { return v * 2; });
                           }};
const ToyOperator kNegated{{"negated"}, [](Elements x, const Elements&, float) {
                             return each_of(std::move(x), std::negate<>());
                           }};
const ToyOperator kChecked{
    {"checked",
     [](Call& call) -> Results {
       const auto x = call.get<Value>(0);
       check(reshape(reduce(Arith::Max, x, {0, 1}), {}) < call.get<Value>(2));
       return {x};
     },
     true},
    [](Elements x, const Elements&, float) { return x; }};
const ToyOperator kCopy{{"copy", [](Call& call) -> Results { return {call.get<Value>(1)}; }},
                        [](Elements x, const Elements& source, float) { return x = source; }};

Memory memory_with(const Elements& elements) {
  const int64_t bytes = int64_t{count(elements)} * 4;
  Memory memory = allocate(bytes);
  std::memcpy(memory.get(), elements.data(), bytes);
  return memory;
}

class ToyHost final : public Host {
 public:
  int threads() const override { return toy::settings.threads; }
  void run_team(int threads, const Work& work) override { run_on_new_threads(threads, work); }

  std::vector<Memory> call_library(const Instruction& instruction,
                                   const std::function<void*(int)>& address_of) override {
    const auto elements_of = [&](const Argument& tensor) {
      const auto* first = static_cast<const float*>(address_of(tensor.storage));
      return Elements(first, first + numel(tensor.view.shape).hint());
    };
    const std::vector<Argument>& arguments = instruction.arguments;
    const auto number = static_cast<float>(Literal{DType::F32, arguments[2].bits}.as_real());
    const Elements result =
        static_cast<const ToyOperator*>(instruction.op)
            ->kernel(elements_of(arguments[0]), elements_of(arguments[1]), number);
    if (instruction.op == &kNegated && toy::settings.in_library) toy::settings.in_library();
    if (instruction.op == &kChecked && std::ranges::max(result) >= number)
      throw std::out_of_range(std::to_string(static_cast<int>(number)));
    if (instruction.op != &kCopy) return {memory_with(result)};
    std::ranges::copy(result, static_cast<float*>(address_of(arguments[0].storage)));
    return {};
  }
};

Tensor make(Elements expected, Memory memory) {
  [[maybe_unused]] static const bool is_installed = [] {
    setenv("WICK_OVERLAP", "always", 1);
    install_runner(*new ToyHost, std::make_unique<CpuBackend>(host_target()));
    hold_device_still_for_forks();
    return true;
  }();
  const auto release = [](const std::shared_ptr<Storage>* storage) {
    (*storage)->release();
    delete storage;
  };
  const auto storage = std::make_shared<Storage>(int64_t{count(expected)} * 4, std::move(memory));
  return {{new std::shared_ptr(storage), release}, std::move(expected)};
}

Tensor record(const ToyOperator& op, const Tensor& x, const Tensor& other, float number = 0) {
  const bool writes = &op == &kCopy;
  Tensor result = writes ? Tensor() : make(op.kernel(x.expected, other.expected, number), {});
  const DeviceLock lock = lock_device();
  Recorder& recorder = Recorder::current();
  const std::array<Recorder::Operand, 2> operands = {
      {{x.storage->get(), DType::F32, writes}, {other.storage->get(), DType::F32, false}}};
  recorder.admit(operands, 0);
  const auto slot_of = [&](const Tensor& tensor) {
    return recorder.slot_of(*tensor.storage, DType::F32);
  };
  const std::array slots = {slot_of(x), slot_of(other), writes ? -1 : slot_of(result)};
  DeviceTrace& trace = recorder.trace();
  const auto add = [&](int slot, bool is_written) {
    trace.tensor(slot, Words{trace.length_of(slot) / kWidth, kWidth}, Words{kWidth, 1}, 0,
                 is_written);
  };
  trace.begin(op, true, DType::F32, 3, writes ? 0 : 1);
  add(slots[0], writes);
  add(slots[1], false);
  trace.scalar(Literal::real(DType::F32, number), Argument::Form::Number, false);
  if (!writes) add(slots[2], true);
  recorder.add_work({.seconds = 1e-5}, settings.must_compile);
  return result;
}

}  // namespace

Tensor from_host(Elements elements) {
  Memory memory = memory_with(elements);
  return make(std::move(elements), std::move(memory));
}

Tensor rotation(int shift) {
  Elements elements(kWidth * kWidth);
  for (int64_t row = 0; row < kWidth; ++row) elements[row * kWidth + (row + shift) % kWidth] = 1;
  return from_host(std::move(elements));
}

Elements read(const Tensor& x) {
  DeviceLock lock = lock_device();
  Storage& storage = **x.storage;
  Recorder::settle(storage, false);
  Recorder::current().flush();
  const Memory memory = storage.memory();
  lock.unlock();
  const auto* first = static_cast<const float*>(memory.get());
  return {first, first + x.expected.size()};
}

Tensor product(const Tensor& x, const Tensor& weight) { return record(kProduct, x, weight); }
Tensor plus(const Tensor& x, float term) { return record(kPlus, x, x, term); }
Tensor doubled(const Tensor& x) { return record(kDoubled, x, x); }
Tensor negated(const Tensor& x) { return record(kNegated, x, x); }
Tensor checked(const Tensor& x, float limit) { return record(kChecked, x, x, limit); }
void copy_into(const Tensor& target, const Tensor& source) { record(kCopy, target, source); }

}  // namespace wick::toy
