// What the torch.compile backend calls. A segment is a run of a graph's nodes that can be traced.

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "device/metrics.h"
#include "device/program_cache.h"
#include "device/turns.h"
#include "torch/compile/capture.h"
#include "torch/compile/written_inputs.h"
#include "torch/inspect/request.h"
#include "torch/tensor/host.h"

namespace wick::bridge {
namespace {

using c10::IValue;
using torch::jit::Stack;
using Values = c10::ArrayRef<IValue>;

// Trades memory against capturing again. Programs and kernels outlive the traces that they serve.
constexpr size_t kMostCaptures = 64;

IValue list_of(std::vector<IValue> values) {
  c10::impl::GenericList list(c10::AnyType::get());
  list.reserve(values.size());
  for (IValue& value : values) list.push_back(std::move(value));
  return list;
}

/// Threads that first call a function at the same time each get a graph of their own from Dynamo.
/// Segments that begin with the same trace thus share their programs, for as long as any lives.
std::shared_ptr<ProgramCache> programs_for(const Trace& first) {
  using Caches = std::map<std::pair<size_t, size_t>, std::weak_ptr<ProgramCache>>;
  static constinit UnderDeviceLock<Caches> caches;
  std::erase_if(*caches, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ProgramCache>& known =
      (*caches)[{WordsHash()(first.structure()), WordsHash()(first.extents())}];
  std::shared_ptr<ProgramCache> programs = known.lock();
  if (!programs) known = programs = std::make_shared<ProgramCache>(cpu_runner());
  return programs;
}

/// Use it under the device lock.
class Segment final : public torch::CustomClassHolder {
 public:
  Segment(InputRules rules, OptionChanges changes)
      : rules_(std::move(rules)), changes_(std::move(changes)) {}

  /// None if it has not been captured for such arguments.
  IValue run(Values arguments) {
    const std::optional<Inputs> inputs = inputs_of(arguments);
    const std::shared_ptr<Captured>* known = inputs ? captures_.find(key_of(*inputs)) : nullptr;
    if (known == nullptr) return {};
    const std::shared_ptr<Captured> captured = *known;
    const Errand errand;
    std::list<Replay> own;
    if (captured->idle.empty()) {
      own.push_back(captured->any->twin());
    } else {
      own.splice(own.end(), captured->idle, captured->idle.begin());
    }
    const auto give_back =
        c10::make_scope_exit([&] { captured->idle.splice(captured->idle.begin(), own); });
    const Replay& replay = own.front();
    if (!captured->found.is_final && replay.trace.size() > 0) {
      const bool is_auto = compile_mode() == CompileMode::Auto;
      captured->found = programs_->plan_for(replay.trace, {is_auto, is_auto});
    }
    const std::shared_ptr<const Executable> plan = captured->found.plan;
    return list_of(replay.run(*inputs, plan.get(), [&] {
      programs_->stop_assuming(replay.trace);
      captured->found = {};
    }));
  }

  /// The arguments' stand-ins, or None if the calls must run one by one.
  IValue begin_capture(Values arguments) {
    const std::optional<Inputs> inputs = inputs_of(arguments);
    if (!inputs || compile_mode() == CompileMode::Never) return {};
    capture_key_ = key_of(*inputs);
    auto capture = std::make_unique<Capture>(changes_);
    IValue stand_ins = list_of(capture->stand_ins(*inputs));
    capture_ = std::move(capture);
    return stand_ins;
  }

  /// None for the outputs abandons the capture.
  void end_capture(const IValue& outputs) {
    const std::unique_ptr<Capture> capture = std::move(capture_);
    if (outputs.isNone() || captures_.find(capture_key_) != nullptr) return;
    const auto captured = std::make_shared<Captured>();
    Replay& replay = captured->idle.emplace_back(capture->finish(outputs.toListRef()));
    // A graph's scalars are mostly constants, so those that are equal stay so.
    replay.trace.join_parameters(replay.trace.parameters());
    captured->any = &replay;
    if (!programs_) programs_ = programs_for(captured->any->trace);
    captures_.insert(std::move(capture_key_), captured);
  }

 private:
  /// For one geometry. It has as many replays as threads have been in it at once.
  struct Captured {
    std::list<Replay> idle;
    const Replay* any = nullptr;
    ProgramCache::Found found;
  };

  CompileMode compile_mode() const { return changes_.compile.value_or(current_options().compile); }

  std::optional<Inputs> inputs_of(Values arguments) const {
    TORCH_CHECK(arguments.size() == rules_.is_frozen.size(), "wick: the graph takes ",
                rules_.is_frozen.size(), " inputs, not ", arguments.size());
    return Inputs::of(arguments, rules_);
  }

  const Words& key_of(const Inputs& inputs) {
    const Options& options = current_options();
    key_.assign({static_cast<int64_t>(options.numerics), options.compile == CompileMode::Never,
                 static_cast<int64_t>(options.convolution),
                 static_cast<int64_t>(c10::get_default_dtype_as_scalartype()),
                 torch_host().settings(), torch_host().threads(), count(options.decompose)});
    for (const std::string& name : options.decompose) append_list(key_, name);
    inputs.describe(key_);
    return key_;
  }

  InputRules rules_;
  OptionChanges changes_;
  std::shared_ptr<ProgramCache> programs_;
  Lru<std::shared_ptr<Captured>> captures_{kMostCaptures};
  Words key_;
  std::unique_ptr<Capture> capture_;
  Words capture_key_;
};

void make_segment(const c10::OperatorHandle&, Stack* stack) {
  const Values arguments = torch::jit::last(*stack, 6);
  InputRules rules{arguments[0].toBoolList().vec(), arguments[1].toBool()};
  OptionChanges changes{.decompose = arguments[4].to<std::optional<std::vector<std::string>>>()};
  if (arguments[2].isString()) changes.numerics = parse_numerics(arguments[2].toStringView());
  if (arguments[3].isString()) changes.compile = parse_compile_mode(arguments[3].toStringView());
  if (arguments[5].isString())
    changes.convolution = parse_convolution_mode(arguments[5].toStringView());
  torch::jit::drop(*stack, 6);
  const DeviceLock lock = lock_device();
  stack->push_back(
      IValue::make_capsule(c10::make_intrusive<Segment>(std::move(rules), std::move(changes))));
}

/// Pops a segment and a list, and calls `method` on them.
template <typename Method>
auto on_segment(Stack& stack, const Method& method) {
  const IValue values = torch::jit::pop(stack);
  const auto capsule = torch::jit::pop(stack).toCapsule();
  const DeviceLock lock = lock_device();
  return method(dynamic_cast<Segment&>(*capsule), values);
}

void run_segment(const c10::OperatorHandle&, Stack* stack) {
  const Request request(Purpose::CompiledGraph);
  stack->push_back(on_segment(*stack, [](Segment& segment, const IValue& values) {
    return segment.run(values.toListRef());
  }));
}

void begin_capture(const c10::OperatorHandle&, Stack* stack) {
  stack->push_back(on_segment(*stack, [](Segment& segment, const IValue& values) {
    return segment.begin_capture(values.toListRef());
  }));
}

void end_capture(const c10::OperatorHandle&, Stack* stack) {
  on_segment(*stack, [](Segment& segment, const IValue& values) { segment.end_capture(values); });
}

void count_fallback(const c10::OperatorHandle&, Stack* stack) {
  const IValue name = torch::jit::pop(*stack);
  const Request request(Purpose::Fallback, name.toStringView());
  const DeviceLock lock = lock_device();
  count_call(metrics().fallbacks, name.toStringView());
}

void forget_weight(const c10::OperatorHandle&, Stack* stack) {
  const DeviceLock lock = lock_device();
  forget_frozen_storage(std::bit_cast<const c10::StorageImpl*>(torch::jit::pop(*stack).toInt()));
}

void check_writes(const c10::OperatorHandle&, Stack* stack) {
  const int64_t written = torch::jit::pop(*stack).toInt();
  stack->back() = writes_overlap(stack->back().toListRef(), written);
}

/// These are no tensor operations, so dispatch modes are not shown them.
template <c10::BoxedKernel::BoxedKernelFunction* function>
void define(torch::Library& api, const std::string& name, const char* signature) {
  using Key = c10::DispatchKey;
  api.def((name + signature).c_str(), torch::CppFunction::makeFromBoxedFunction<function>());
  for (const Key key : {Key::Python, Key::PythonTLSSnapshot})
    api.impl(name.c_str(), torch::dispatch(key, torch::CppFunction::makeFallthrough()));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  define<make_segment>(api, "make_segment",
                       "(bool[] is_frozen, bool sees_offsets, str? numerics, str? compile, "
                       "str[]? decompose, str? convolution) -> Capsule");
  define<run_segment>(api, "run_segment", "(Capsule segment, Any[] inputs) -> Any[]?");
  define<begin_capture>(api, "begin_capture", "(Capsule segment, Any[] inputs) -> Any[]?");
  define<end_capture>(api, "end_capture", "(Capsule segment, Any[]? outputs) -> ()");
  define<check_writes>(api, "writes_overlap", "(Any[] tensors, int written) -> bool");
  define<forget_weight>(api, "forget_weight", "(int storage) -> ()");
  define<count_fallback>(api, "count_fallback", "(str name) -> ()");
}

}  // namespace wick::bridge
