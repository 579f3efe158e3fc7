#include "torch/record/predict.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ScalarOps.h>
#include <ATen/native/TypeProperties.h>

#include <cstring>

#include "device/metrics.h"
#include "device/recorder.h"
#include "lower/trial.h"
#include "lower/vocabulary.h"
#include "support/lru.h"
#include "torch/record/encode.h"
#include "torch/record/layouts.h"
#include "torch/record/signature.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/settings.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using c10::IValue;
using Geometry = TableEntry::Geometry;

// A large model's training step has a few hundred distinct calls.
constexpr size_t kMostPredictions = 4096;
// What eager takes for a call, a byte and an arithmetic operation, roughly.
constexpr double kSecondsPerCall = 1e-6;
constexpr double kSecondsPerByte = 1e-10;
constexpr double kSecondsPerOperation = 1e-11;

bool admits(TableEntry::DTypes kind, DType dtype) {
  switch (kind) {
    case TableEntry::DTypes::Number:
      return dtype != DType::Bool;
    case TableEntry::DTypes::Float:
      return is_float(dtype);
    case TableEntry::DTypes::Integer:
      return !is_float(dtype) && dtype != DType::Bool;
    case TableEntry::DTypes::Integral:
      return !is_float(dtype);
    case TableEntry::DTypes::All:
      break;
  }
  return true;
}

DType known_dtype(c10::ScalarType type) {
  const std::optional<DType> dtype = dtype_of(type);
  require(dtype.has_value());
  return *dtype;
}

class WarningWatch final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    has_warned = true;
    outer_->process(warning);
  }

  bool has_warned = false;

 private:
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

/// Any exception means that the call must run at once.
class Predictor {
 public:
  Predictor(const DeviceOperator& op, Arguments arguments)
      : op_(op), entry_(op.entry), arguments_(arguments) {}

  Prediction run() && {
    if (entry_.geometry == Geometry::Meta) ask_rule();
    if (entry_.lowering != nullptr && !is_complex()) try_lowering();
    if (!prediction_.is_lowered) rehearse();
    prediction_.seconds += kSecondsPerCall;
    for (const IValue& value : arguments_) {
      for_each_tensor(
          value, [&](const Tensor& tensor) { add_traffic(tensor.sizes(), tensor.scalar_type()); });
    }
    for (const auto& result : prediction_.results) {
      if (result) add_traffic(result->sizes, result->type);
    }
    return std::move(prediction_);
  }

 private:
  void add_traffic(c10::IntArrayRef sizes, c10::ScalarType type) {
    prediction_.seconds += kSecondsPerByte * static_cast<double>(c10::multiply_integers(sizes) *
                                                                 c10::elementSize(type));
  }

  /// The arguments of the functional form, with other tensors for the device's and the host's.
  template <typename Replace>
  std::vector<IValue> replaced_arguments(const Replace& replace) const {
    std::vector<IValue> replaced;
    for (int position = 0; position < count(arguments_); ++position) {
      if (op_.parameters[position].is_out) continue;
      replaced.push_back(map_tensors(arguments_[position], [&](const Tensor& tensor) {
        Tensor other = replace(tensor);
        if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
          other.unsafeGetTensorImpl()->set_wrapped_number(true);
        }
        other._set_conj(tensor.is_conj());
        return other;
      }));
    }
    return replaced;
  }

  std::vector<IValue> meta_arguments() const {
    return replaced_arguments([](const Tensor& tensor) -> Tensor {
      return at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type());
    });
  }

  void ask_rule() {
    std::vector<IValue> meta = meta_arguments();
    take_results(op_.meta_rule(meta));
    if (!entry_.is_pointwise || meta.size() < 2 || !meta[0].isTensor() || !meta[1].isTensor() ||
        op_.handle.schema().arguments()[1].name() != "other") {
      return;
    }
    // The rules of the commonest binary operators only approximate the strides of CPU's iterator,
    // which works on dense copies of the operands that it converts.
    TensorGeometry& result = prediction_.results[0].value();
    const c10::ScalarType common =
        result.type != at::kBool
            ? result.type
            : at::native::result_type(std::vector{meta[0].toTensor(), meta[1].toTensor()});
    for (const int position : {0, 1}) {
      const Tensor operand = meta[position].toTensor();
      if (operand.scalar_type() == common) continue;
      const c10::DimVector strides =
          result_strides({TableEntry::Layout::Preserved, {position}}, meta, operand.sizes());
      meta[position] = Tensor(at::detail::empty_strided_meta(operand.sizes(), strides, common));
    }
    result.strides = result_strides({TableEntry::Layout::Pointwise, {0, 1}}, meta, result.sizes);
  }

  bool is_complex() const {
    bool found = std::ranges::any_of(prediction_.results, [](const auto& result) {
      return result && c10::isComplexType(result->type);
    });
    for (const IValue& value : arguments_) {
      found |= value.isComplexDouble();
      for_each_tensor(value, [&](const Tensor& tensor) { found |= tensor.is_complex(); });
    }
    return found;
  }

  /// A library call is tried once on stand-ins, as kernels make checks that their rules do not.
  /// For a pointwise kernel with a rule, one element is enough: a one, which can be divided by.
  void rehearse() {
    prediction_.may_fail = !entry_.is_pointwise;
    if (!entry_.is_pointwise || entry_.geometry != Geometry::Meta) {
      // Only a rule knows the functional form of an `out=` call.
      require(entry_.geometry == Geometry::Meta || entry_.form != TableEntry::Form::Out);
      prediction_.results.clear();
      take_results(probe());
      return require(prediction_.results.size() >= op_.targets.size());
    }
    run_kernel(replaced_arguments([](const Tensor& tensor) {
      const c10::DimVector sizes(tensor.dim(), 1);
      return Tensor(at::detail::empty_cpu(sizes, tensor.scalar_type())).fill_(1);
    }));
  }

  std::vector<Tensor> probe() const {
    return run_kernel(replaced_arguments([](const Tensor& tensor) -> Tensor {
      Tensor zeros =
          at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
      if (zeros.numel() > 0) std::memset(zeros.mutable_data_ptr(), 0, zeros.storage().nbytes());
      return zeros;
    }));
  }

  std::vector<Tensor> run_kernel(torch::jit::Stack stack) const {
    count_library_call(entry_.name);
    (entry_.geometry == Geometry::Meta ? find_operator(entry_.functional) : op_.handle)
        .callBoxed(stack);
    std::vector<Tensor> results;
    for (const IValue& result : stack) results.push_back(result.toTensor());
    return results;
  }

  void take_results(const std::vector<Tensor>& results) {
    for (const Tensor& result : results) {
      std::optional<TensorGeometry>& geometry = prediction_.results.emplace_back();
      if (!result.defined()) continue;
      const bool is_new = entry_.form != TableEntry::Form::InPlace;
      require(held_dtype_of(result.scalar_type()) &&
              (!is_new || (result.is_non_overlapping_and_dense() && !result.is_conj())));
      geometry = {result.scalar_type(), c10::DimVector(result.sizes()),
                  c10::DimVector(result.strides())};
    }
  }

  c10::ScalarType common_type() const {
    if (entry_.common == TableEntry::Common::Result) return prediction_.results.at(0).value().type;
    std::vector<Tensor> deciding;
    std::vector<Tensor> mixed;
    for (int position = 0; position < count(arguments_); ++position) {
      const IValue& value = arguments_[position];
      if (value.isInt() && op_.handle.schema().arguments()[position].name() == "dtype") {
        return value.toScalarType();
      }
      if (!entry_.deciding.has(position)) continue;
      if (value.isScalar()) deciding.push_back(at::native::wrapped_scalar_tensor(value.toScalar()));
      std::vector<Tensor>& list = entry_.mixed.has(position) ? mixed : deciding;
      for_each_tensor(value, [&](const Tensor& tensor) { list.push_back(tensor); });
    }
    if (deciding.empty()) return arguments_[op_.targets.at(0)].toTensor().scalar_type();
    if (entry_.common == TableEntry::Common::Promoted) return at::native::result_type(deciding);
    const c10::ScalarType first = deciding[0].scalar_type();
    if (entry_.common == TableEntry::Common::First) return first;
    for (const Tensor& tensor : deciding) require(tensor.scalar_type() == first);
    for (const Tensor& tensor : mixed) {
      require(tensor.scalar_type() == mixed[0].scalar_type() &&
              arithmetic_type(known_dtype(first)) ==
                  arithmetic_type(known_dtype(tensor.scalar_type())) &&
              (tensor.scalar_type() == first || tensor.scalar_type() == at::kFloat));
    }
    return first;
  }

  /// The call alone in a trace.
  Trace scratch_trace() const {
    Trace trace;
    std::vector<int> slots;
    const auto add_slot = [&](const Tensor& tensor) {
      if (tensor.is_cpu()) return;
      const DType dtype = known_dtype(tensor.scalar_type());
      const auto bytes = static_cast<int64_t>(tensor.storage().nbytes());
      slots.push_back(trace.add_slot(dtype, bytes / size_of(dtype), /*existed=*/false));
    };
    std::vector<Tensor> results;
    for (const auto& result : prediction_.results) {
      results.push_back(make_tensor(result->type, result->sizes, result->strides));
    }
    for (const IValue& value : arguments_) for_each_tensor(value, add_slot);
    for (const Tensor& result : results) add_slot(result);
    trace.begin(op_.traced[0], true, prediction_.common_type, count(arguments_), count(results));
    Encoder encoder(trace, slots.data());
    encoder.arguments(op_, arguments_);
    for (const Tensor& result : results) encoder.result(result);
    return trace;
  }

  void try_lowering() {
    const DType common = prediction_.common_type = known_dtype(common_type());
    require(admits(entry_.dtypes, common) && !promotes_a_refused_operand());
    const std::optional<Trial> trial = wick::try_lowering(scratch_trace());
    if (!trial) return;
    prediction_.may_fail = trial->may_fail;
    prediction_.is_lowered = true;
    const bool is_excepted = entry_.exact_unless >= 0 && arguments_[entry_.exact_unless].toBool();
    prediction_.is_exact = entry_.is_exact && !is_excepted && !mixes_doubles_and_halves() &&
                           (entry_.only_moves || (!is_half(common) && !scales_an_operand()));
    prediction_.seconds = prediction_.product_seconds = kSecondsPerOperation * trial->operations;
    if (entry_.geometry == Geometry::Lowering) infer_results(trial->results);
  }

  /// Two kernels refuse an operand by its own dtype, where their rules see only the common one.
  bool promotes_a_refused_operand() const {
    const auto type_of = [&](int position) {
      const IValue& value = arguments_[position];
      return value.isTensor() ? value.toTensor().scalar_type() : value.toScalar().type();
    };
    if (entry_.functional.starts_with("aten::sub.")) {
      return type_of(0) == at::kBool || type_of(1) == at::kBool;
    }
    return entry_.functional.starts_with("aten::norm.") && !c10::isFloatingType(type_of(0));
  }

  /// Generated code narrows a double through f32, and so can round twice where eager rounds once.
  bool mixes_doubles_and_halves() const {
    bool has_double = false;
    bool has_half = false;
    for (const IValue& value : arguments_) {
      for_each_tensor(value, [&](const Tensor& tensor) {
        has_double |= tensor.scalar_type() == at::kDouble;
        has_half |= c10::isReducedFloatingType(tensor.scalar_type());
      });
    }
    return has_double && has_half;
  }

  /// Whether eager's kernel contracts a scaled sum depends on how it was compiled.
  bool scales_an_operand() const {
    const std::optional<int> alpha = op_.handle.schema().argumentIndexWithName("alpha");
    return alpha && !op_.is_default(*alpha, arguments_[*alpha]);
  }

  void infer_results(const std::vector<std::optional<Trial::Result>>& lowered) {
    const std::vector<IValue> meta = meta_arguments();
    const size_t results =
        op_.targets.empty() ? op_.handle.schema().returns().size() : op_.targets.size();
    for (size_t i = 0; i < results; ++i) {
      std::optional<TensorGeometry>& geometry = prediction_.results.emplace_back();
      if (!lowered.at(i)) continue;
      const TableEntry::Result rule =
          i < entry_.results.size() ? entry_.results[i] : TableEntry::Result{};
      const DType common = prediction_.common_type;
      const bool is_rounded = lowered[i]->dtype == arithmetic_type(common) && !rule.is_widened;
      c10::ScalarType type = scalar_type_of(is_rounded ? common : lowered[i]->dtype);
      for (auto position = rule.typed_like.rbegin(); position != rule.typed_like.rend();
           ++position) {
        for_each_tensor(meta[*position], [&](const Tensor& model) { type = model.scalar_type(); });
      }
      const c10::DimVector sizes = numbers_of(lowered[i]->shape);
      geometry = {type, sizes, result_strides(rule, meta, sizes)};
      require(geometry->strides.size() == sizes.size());
    }
  }

  const DeviceOperator& op_;
  const TableEntry& entry_;
  Arguments arguments_;
  Prediction prediction_;
};

std::optional<Prediction> try_predicting(const DeviceOperator& op, Arguments arguments) {
  try {
    const PlainKernels plain;
    return Predictor(op, arguments).run();
  } catch (const Rejected&) {
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

using Answer = std::shared_ptr<const std::optional<Prediction>>;

/// What all threads have learnt, for a server that starts a thread for each request.
struct Shared {
  Lru<Answer> answers{kMostPredictions};
};

constinit UnderDeviceLock<Shared> shared;

/// One thread's. A step makes the same calls as the last, so each remembers which followed it, and
/// most are recognised by one comparison.
class Memo {
 public:
  const std::optional<Prediction>& answer(const DeviceOperator& op, Arguments arguments,
                                          int64_t settings) {
    static const std::optional<Prediction> kNone;
    if (!describe(op, arguments, settings, signature_)) return kNone;
    Entry* entry = last_ != nullptr ? last_->second.next : nullptr;
    if (entry == nullptr || entry->first != signature_) {
      entry = look_up();
      if (entry == nullptr) entry = work_out(op, arguments, settings);
      if (entry == nullptr) return *unkept_;
      if (last_ != nullptr) last_->second.next = entry;
    }
    return *(last_ = entry)->second.answer;
  }

 private:
  struct Known;
  using Entry = std::pair<const Words, Known>;
  struct Known {
    Answer answer;
    Entry* next = nullptr;
  };

  Entry* look_up() {
    if (const auto found = known_.find(signature_); found != known_.end()) return &*found;
    const DeviceLock lock = lock_device();
    const Answer* answer = shared->answers.find(signature_);
    return answer != nullptr ? keep(*answer) : nullptr;
  }

  /// Null for a call that warns, which is predicted afresh each time, and so warns each time.
  Entry* work_out(const DeviceOperator& op, Arguments arguments, int64_t settings) {
    WarningWatch watch;
    std::optional<Prediction> prediction = try_predicting(op, arguments);
    if (prediction) prediction->settings = settings;
    unkept_ = std::make_shared<const std::optional<Prediction>>(std::move(prediction));
    if (watch.has_warned) return nullptr;
    const DeviceLock lock = lock_device();
    if (shared->answers.find(signature_) == nullptr) shared->answers.insert(signature_, unkept_);
    return keep(unkept_);
  }

  Entry* keep(Answer answer) {
    if (known_.size() == kMostPredictions) {
      known_.clear();
      last_ = nullptr;
    }
    return &*known_.emplace(signature_, Known{std::move(answer)}).first;
  }

  Words signature_;
  std::unordered_map<Words, Known, WordsHash> known_;
  Entry* last_ = nullptr;
  Answer unkept_;
};

}  // namespace

const Prediction* predict(const DeviceOperator& op, Arguments arguments) {
  thread_local Memo memo;
  const int64_t settings = op.entry.is_pointwise ? settings_for_pointwise() : current_settings();
  const std::optional<Prediction>& prediction = memo.answer(op, arguments, settings);
  return prediction ? &*prediction : nullptr;
}

}  // namespace wick::bridge
