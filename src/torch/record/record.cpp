#include "torch/record/record.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "device/options.h"
#include "device/recorder.h"
#include "device/runner.h"
#include "torch/inspect/request.h"
#include "torch/record/encode.h"
#include "torch/record/fallback.h"
#include "torch/record/overlap.h"
#include "torch/record/predict.h"
#include "torch/tensor/autograd.h"
#include "torch/tensor/dtypes.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;
using Form = TableEntry::Form;
using NewTensors = c10::SmallVector<Tensor, 3>;

/// Eager refuses to convert a scalar that overflows, and some kernels treat one specially.
bool fits(const c10::Scalar& number, DType dtype) {
  if (number.isComplex()) return true;
  if (dtype == DType::F64 || dtype == DType::Bool || number.isBoolean()) return true;
  const double value = number.toDouble();
  if (is_float(dtype)) return !std::isfinite(value) || std::abs(value) <= largest_finite(dtype);
  if (number.isFloatingPoint() && !(std::abs(value) < 0x1p63)) return false;
  return Literal::integer(dtype, number.toLong()).bits == number.toLong();
}

class Recording {
 public:
  Recording(const DeviceOperator& op, Arguments arguments, const Prediction& prediction)
      : op_(op), arguments_(arguments), prediction_(prediction) {
    for (int position = 0; position < count(arguments); ++position) {
      const bool is_written = op.writes(position, arguments);
      for_each_tensor(arguments[position], [&](const Tensor& tensor) {
        meets_host_memory_ |= tensor.is_cpu() ? is_written : is_shared_with_host(tensor.storage());
        if (!tensor.is_cpu()) operands_.push_back({&tensor, position, is_written});
      });
    }
  }

  bool is_possible() const {
    return !meets_host_memory_ && scalars_fit() && targets_fit() && !has_hazard();
  }

  void record(const Options& options, NewTensors& results) {
    for (int i = 0; i < count(prediction_.results); ++i) {
      const std::optional<TensorGeometry>& result = prediction_.results[i];
      if (op_.targets.empty()) {
        results.push_back(result ? make_tensor(result->type, result->sizes, result->strides)
                                 : Tensor());
      } else if (target(i).sizes() != c10::IntArrayRef(result->sizes)) {
        set_geometry(target(i), result->sizes, result->strides);
      }
    }
    // An accelerator flushes denormals and fuses multiplications, so nothing is exact there.
    const bool is_exact = prediction_.is_exact && !has_accelerator();
    const bool may_lower =
        prediction_.is_lowered && !writes_besides_out() &&
        (options.numerics == Numerics::Fast || is_exact || options.decomposes(op_.entry.name));

    const DeviceLock lock = lock_device();
    Recorder& recorder = Recorder::current();
    admit(recorder);
    c10::SmallVector<int, 12> slots;
    for (const Operand& operand : operands_) {
      slots.push_back(recorder.slot_of(*operand.storage, operand.dtype));
      if (operand.tensor->requires_grad()) recorder.trace().note_gradient(slots.back());
    }
    if (!recorder.trace().has_backward() && is_in_backward()) recorder.trace().note_backward();
    for (const Tensor& result : results) {
      if (!result.defined()) continue;
      slots.push_back(
          recorder.slot_of(core_storage(result.storage()), *held_dtype_of(result.scalar_type())));
    }
    recorder.trace().begin(op_.traced[prediction_.may_fail], may_lower, prediction_.common_type,
                           count(arguments_), count(results),
                           options.convolution == ConvolutionMode::Direct);
    Encoder encoder(recorder.trace(), slots.data());
    encoder.arguments(op_, arguments_);
    for (const Tensor& result : results) encoder.result(result);
    if (const int64_t rows = may_lower ? rows_appended_to(results) : 0; rows > 0)
      recorder.trace().note_append(slots.front(), slots.back(), rows);
    recorder.add_work({prediction_.seconds, prediction_.product_seconds},
                      options.compile == CompileMode::Always);
  }

 private:
  struct Operand {
    const Tensor* tensor;
    int position;
    bool is_written;
    // From its admission on.
    const std::shared_ptr<Storage>* storage = nullptr;
    DType dtype = DType::F32;
  };

  const Tensor& target(int result) const { return arguments_[op_.targets[result]].toTensor(); }

  /// If the call is a `cat` that adds a little to each row of a whole storage: how many those are.
  int64_t rows_appended_to(const NewTensors& results) const {
    if (op_.entry.name != "aten::cat" || operands_.empty() || has_accelerator()) return 0;
    const Tensor& shorter = *operands_[0].tensor;
    const Tensor& longer = results[0];
    const int64_t added = longer.numel() - shorter.numel();
    if (added <= 0 || 2 * added > shorter.numel() || shorter.dtype() != longer.dtype() ||
        !shorter.is_contiguous() || !longer.is_contiguous() ||
        shorter.nbytes() != shorter.storage().nbytes())
      return 0;
    const int64_t axis = c10::maybe_wrap_dim(arguments_[1].toInt(), longer.dim());
    return c10::multiply_integers(longer.sizes().slice(0, axis));
  }

  /// A lowering gives its results first, but such a call's destinations come in the other order.
  bool writes_besides_out() const {
    return op_.entry.form == Form::Out &&
           std::ranges::any_of(operands_, [&](const Operand& operand) {
             return operand.is_written && !op_.parameters[operand.position].is_out;
           });
  }

  bool scalars_fit() const {
    for (int position = 0; position < count(arguments_); ++position) {
      const IValue& value = arguments_[position];
      if (!op_.entry.converted.has(position) || !value.isScalar()) continue;
      const bool is_one = value.isInt() && value.toInt() == 1;  // As most alphas are.
      if (!is_one && !fits(value.toScalar(), prediction_.common_type)) return false;
    }
    return true;
  }

  bool is_also_read(const Tensor& tensor) const {
    return std::ranges::any_of(operands_, [&](const Operand& operand) {
      return !operand.is_written && operand.tensor->is_same(tensor);
    });
  }

  bool targets_fit() const {
    for (int i = 0; i < count(op_.targets); ++i) {
      const std::optional<TensorGeometry>& result = prediction_.results[i];
      if (!result || !target(i).defined()) return false;
      const bool may_resize = op_.entry.form == Form::Out && target(i).numel() == 0 &&
                              target(i).storage().use_count() == 1 && !is_also_read(target(i));
      const bool may_cast = op_.entry.form == Form::InPlace && op_.entry.is_pointwise &&
                            prediction_.is_lowered &&
                            c10::canCast(result->type, target(i).scalar_type());
      if ((target(i).sizes() != c10::IntArrayRef(result->sizes) && !may_resize) ||
          (target(i).scalar_type() != result->type && !may_cast)) {
        return false;
      }
    }
    return true;
  }

  /// Whether eager's outcome would depend on its order of work, or a storage has two types.
  bool has_hazard() const {
    const auto is_harmless = [&](const Operand& operand) {
      return !operand.is_written && operand.tensor->dtype() == operands_[0].tensor->dtype();
    };
    if (std::ranges::all_of(operands_, is_harmless)) return false;
    const auto storage_of = [](const Operand& operand) {
      return operand.tensor->storage().unsafeGetStorageImpl();
    };
    c10::SmallVector<Operand, 8> sorted = operands_;
    std::ranges::sort(sorted, {}, storage_of);
    for (const Operand* first = sorted.begin(); first != sorted.end();) {
      const Operand* last = first + 1;
      while (last != sorted.end() && storage_of(*last) == storage_of(*first)) ++last;
      if (has_hazard({first, last})) return true;
      first = last;
    }
    return false;
  }

  bool has_hazard(std::span<const Operand> sharers) const {
    for (const Operand& operand : sharers) {
      const Tensor& tensor = *operand.tensor;
      if (tensor.dtype() != sharers[0].tensor->dtype()) return true;
      if (!operand.is_written) continue;
      if (may_overlap_itself(tensor)) return true;
      for (const Operand& other : sharers) {
        const bool is_harmless =
            &other == &operand || (op_.entry.is_pointwise && is_same_view(tensor, *other.tensor));
        if (!is_harmless && may_overlap(tensor, *other.tensor)) return true;
      }
    }
    return false;
  }

  /// A storage that holds an error raises it, unless the call gives it new contents.
  void admit(Recorder& recorder) {
    c10::SmallVector<Recorder::Operand, 8> wanted;
    for (Operand& operand : operands_) {
      operand.storage = &core_storage(operand.tensor->storage());
      operand.dtype = *held_dtype_of(operand.tensor->scalar_type());
      wanted.push_back({operand.storage->get(), operand.dtype, operand.is_written});
    }
    recorder.admit({wanted.data(), wanted.size()}, prediction_.settings);
    c10::SmallVector<Storage*, 2> revived;
    for (const Operand& operand : operands_) {
      const Tensor& tensor = *operand.tensor;
      Storage& storage = **operand.storage;
      if (!storage.failure()) continue;
      // Eager would never have made the failed step's gradient, so the next one starts afresh.
      const bool ignores_contents =
          op_.parameters[operand.position].is_out ||
          (operand.is_written && (op_.entry.overwrites || is_accumulating_gradient()));
      if (!ignores_contents || static_cast<int64_t>(tensor.nbytes()) != storage.bytes()) {
        std::rethrow_exception(storage.failure());
      }
      revived.push_back(&storage);
    }
    for (Storage* storage : revived) {
      storage->assign(nullptr);
      std::memset(storage->memory().get(), 0, storage->bytes());
    }
  }

  const DeviceOperator& op_;
  Arguments arguments_;
  const Prediction& prediction_;
  c10::SmallVector<Operand, 8> operands_;
  bool meets_host_memory_ = false;
};

/// Moves host indices to the device. Returns false if an index is a mask,
/// which makes the result's shape depend on its values.
bool gather_indices(const DeviceOperator& op, IValue* arguments) {
  bool has_mask = false;
  for (int position = 0; position < count(op.parameters); ++position) {
    if (!op.parameters[position].takes_indices) continue;
    arguments[position] = map_tensors(arguments[position], [&](const Tensor& index) {
      has_mask |= index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
      return index.to(the_device());
    });
  }
  return !has_mask || op.entry.form == Form::InPlace;
}

bool try_recording(const DeviceOperator& op, Arguments arguments, NewTensors& results) {
  for (const IValue& value : arguments) {
    for_each_tensor(value, [&](const Tensor& tensor) {
      if (is_on_device(tensor) && !tensor._is_zerotensor()) check_within_storage(tensor);
    });
  }
  const Options& options = current_options();
  if (options.compile == CompileMode::Never) return false;
  const Prediction* prediction = predict(op, arguments);
  if (prediction == nullptr) return false;
  Recording recording(op, arguments, *prediction);
  if (!recording.is_possible()) return false;
  recording.record(options, results);
  return true;
}

}  // namespace

void record_or_run(const DeviceOperator& op, torch::jit::Stack& stack) {
  const Request request(Purpose::Record, op.entry.name);
  keep_backward_on_this_thread();
  const size_t first = stack.size() - op.parameters.size();
  const Arguments arguments(stack.data() + first, op.parameters.size());
  NewTensors results;
  if (!gather_indices(op, stack.data() + first) || !try_recording(op, arguments, results))
    return run_at_once(op.handle, &stack);
  if (!op.targets.empty() && !op.handle.schema().returns().empty()) {
    for (const int position : op.targets) results.push_back(arguments[position].toTensor());
  }
  stack.resize(first);
  for (Tensor& result : results) stack.emplace_back(std::move(result));
}

Tensor record_or_run(const DeviceOperator& op, Arguments arguments) {
  const Request request(Purpose::Record, op.entry.name);
  keep_backward_on_this_thread();
  if (NewTensors results; try_recording(op, arguments, results))
    return results.empty() ? Tensor() : std::move(results[0]);
  torch::jit::Stack stack = arguments.vec();
  run_at_once(op.handle, &stack);
  return op.targets.empty() && !stack.empty() ? std::move(stack[0]).toTensor() : Tensor();
}

}  // namespace wick::bridge
