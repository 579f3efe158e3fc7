// What `trace_dispatch()` calls. PyTorch's profiling callbacks, which release builds have too, give
// the calls and their nesting. The device's visits give their routes.

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <torch/library.h>

#include "support/error.h"
#include "torch/inspect/watcher.h"
#include "torch/tensor/aliases.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using c10::IValue;
using Values = c10::ArrayRef<const IValue>;

// Of a list, such as all the parameters of a model.
constexpr size_t kMostItemsShown = 4;

/// Asking any other tensor for its geometry could fail, or run Python.
bool is_ordinary(const at::Tensor& tensor) {
  return tensor.defined() && !tensor.key_set().has(c10::DispatchKey::Python) &&
         !tensor.is_nested() && tensor.has_storage() &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

bool is_for_device(const IValue& value) {
  if (value.isDevice()) return value.toDevice().type() == kDeviceType;
  if (value.isList())
    return std::any_of(value.toListRef().begin(), value.toListRef().end(), is_for_device);
  return value.isTensor() && value.toTensor().defined() &&
         !value.toTensor().key_set().has(c10::DispatchKey::Python) &&
         is_on_device(value.toTensor());
}

std::string spelled(const at::Tensor& tensor) {
  if (!is_ordinary(tensor)) return tensor.defined() ? "Tensor" : "None";
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  return text(is_on_device(tensor) ? "" : tensor.device().str() + ' ',
              dtype ? text(*dtype) : c10::toString(tensor.scalar_type()), '[',
              join(tensor.sizes(), ","), ']',
              tensor.is_contiguous() ? "" : text('{', join(tensor.strides(), ","), '}'),
              tensor.storage_offset() == 0 ? "" : text('+', tensor.storage_offset()));
}

std::string spelled(const IValue& value, const c10::TypePtr& type = nullptr) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined() || !tensor.unsafeGetTensorImpl()->is_wrapped_number() || !tensor.is_cpu())
      return spelled(tensor);
    const at::DisableRecordFunctionGuard unseen;
    const PlainKernels plain;
    return spelled(IValue(tensor.item()));
  }
  if (value.isList()) {
    const c10::ArrayRef<IValue> list = value.toListRef();
    std::vector<std::string> items;
    for (const IValue& item : list) {
      if (!item.isInt() && items.size() == kMostItemsShown) break;
      items.push_back(spelled(item));
    }
    if (items.size() < list.size()) items.push_back(text(list.size() - items.size(), " more"));
    return text('[', join(items, list.empty() || list[0].isInt() ? "," : ", "), ']');
  }
  if (value.isDouble()) return text(Literal::real(DType::F64, value.toDouble()));
  if (type && value.isInt()) {
    const c10::TypeKind kind =
        (type->kind() == c10::TypeKind::OptionalType ? type->containedType(0) : type)->kind();
    if (kind == c10::TypeKind::ScalarTypeType) {
      const std::optional<DType> dtype = dtype_of(value.toScalarType());
      return dtype ? text(*dtype) : c10::toString(value.toScalarType());
    }
    if (kind == c10::TypeKind::MemoryFormatType) return text(value.toMemoryFormat());
  }
  const bool is_printable =
      value.isScalar() || value.isNone() || value.isString() || value.isDevice();
  return is_printable ? text(value) : value.tagKind();
}

/// Leaves out those that have their default, and two that have one value on the device.
std::string spelled_arguments(const c10::FunctionSchema& schema, Values values) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(values.size(), schema.arguments().size()); ++i) {
    const c10::Argument& parameter = schema.arguments()[i];
    if (parameter.name() == "layout" || parameter.name() == "pin_memory") continue;
    const std::string value = spelled(values[i], parameter.real_type());
    const std::optional<IValue>& usual = parameter.default_value();
    if (usual && spelled(*usual, parameter.real_type()) == value) continue;
    const bool needs_no_name = i == 0 || (values[i].isTensor() && !parameter.kwarg_only());
    parts.push_back(needs_no_name ? value : text(parameter.name(), '=', value));
  }
  return join(parts);
}

/// Depth, route, name, arguments, results and remark.
using Row = std::tuple<int64_t, std::string, std::string, std::string, std::string, std::string>;

struct Entry {
  std::string route, name, arguments, results, remark;
  std::vector<Entry> parts;
  // While it is open.
  bool is_operator = false;
  bool is_for_device = false;
  bool is_mutable = false;
  const c10::StorageImpl* storage = nullptr;  // The first operand's.
  int exceptions = std::uncaught_exceptions();

  void flatten(int64_t depth, std::vector<Row>& rows) const {
    for (const Entry& part : parts) {
      rows.emplace_back(depth, part.route, part.name, part.arguments, part.results, part.remark);
      part.flatten(depth + 1, rows);
    }
  }
};

const c10::StorageImpl* storage_of(const IValue& value) {
  if (value.isList()) return value.toListRef().empty() ? nullptr : storage_of(value.toListRef()[0]);
  if (!value.isTensor() || !is_ordinary(value.toTensor())) return nullptr;
  return value.toTensor().storage().unsafeGetStorageImpl();
}

/// Of a call that the device neither recorded nor ran.
std::string route_of(const Entry& call, Values results) {
  if (call.exceptions != std::uncaught_exceptions()) return "raised";
  if (!call.is_mutable && !results.empty() && call.storage != nullptr &&
      call.storage == storage_of(results[0])) {
    return "view";
  }
  if (call.name.starts_with("aten::empty") || call.name.starts_with("aten::new_empty"))
    return "allocation";
  if (!call.parts.empty()) return "decomposed";
  return call.name == "aten::copy_" ? "host write" : "metadata";
}

class DispatchLog;
thread_local DispatchLog* current_log = nullptr;

class DispatchLog final : public Watcher {
 public:
  DispatchLog()
      : callback_(at::addThreadLocalCallback(
            at::RecordFunctionCallback(on_start, on_end)
                .needsInputs(true)
                .needsOutputs(true)
                .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}))) {}
  ~DispatchLog() override { at::removeCallback(callback_); }

  void served(const Visit& visit) override {
    if (this != current_log || visit.has_given_up) return;
    if (visit.purpose == Purpose::HostRead) {
      take_route("host read", "");
    } else if (visit.runs_at_once()) {
      take_route(visit.is_fallback() ? "fallback" : "library call", visit.reason(), visit.op);
    } else if (const Trace& trace = Recorder::current().trace();
               visit.has_recorded() && trace.size() > 0) {
      const Instruction last = trace.decode(trace.size() - 1);
      last.may_lower ? take_route("generated", "", visit.op)
                     : take_route("library call", reason_for_library_call(last), visit.op);
    }
  }

  std::exception_ptr has_run(const Execution& execution) override {
    if (this != current_log) return nullptr;
    const auto amount = [](int64_t number, const char* noun) {
      return text(number, ' ', noun, number == 1 ? "" : "s");
    };
    open_.back().parts.push_back(
        {.route = "execution",
         .name = text(
             amount(execution.trace.size(), "operator"), " in ",
             execution.kernels > 0 ? amount(execution.kernels, "kernel") : "PyTorch's kernels"),
         .remark = execution.cause});
    return nullptr;
  }

  std::vector<Row> rows() const {
    std::vector<Row> rows;
    open_.front().flatten(0, rows);
    return rows;
  }

 private:
  static std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& function) {
    struct Opened : at::ObserverContext {};
    if (current_log == nullptr || is_in_watcher()) return nullptr;
    current_log->open(function);
    return std::make_unique<Opened>();
  }

  static void on_end(const at::RecordFunction& function, at::ObserverContext* opened) {
    if (current_log != nullptr && opened != nullptr && current_log->open_.size() > 1)
      current_log->close(function.outputs());
  }

  void open(const at::RecordFunction& function) {
    Entry& entry = open_.emplace_back();
    entry.name = function.name();
    if (function.scope() == at::RecordScope::BACKWARD_FUNCTION) entry.route = "backward";
    const Values inputs = function.inputs();
    const std::optional<c10::FunctionSchema> schema = function.operator_schema();
    if (!schema || entry.name.starts_with("wick::")) return;
    entry.is_operator = true;
    entry.name = c10::toString(schema->operator_name());
    entry.is_for_device = std::any_of(inputs.begin(), inputs.end(), is_for_device);
    if (!entry.is_for_device) return;
    entry.arguments = spelled_arguments(*schema, inputs);
    entry.is_mutable = schema->is_mutable();
    entry.storage = storage_of(inputs[0]);
  }

  void close(const std::vector<IValue>& outputs) {
    Entry entry = std::move(open_.back());
    open_.pop_back();
    std::vector<Entry>& siblings = open_.back().parts;
    if (entry.route == "backward" ? entry.parts.empty() : !entry.is_for_device) {
      std::move(entry.parts.begin(), entry.parts.end(), std::back_inserter(siblings));
      return;
    }
    const Values results(outputs.data(), outputs.size());
    if (entry.route.empty()) entry.route = route_of(entry, results);
    // Views tell nothing more of a call that has a route of its own.
    if (entry.route != "decomposed" && entry.route != "backward") {
      std::erase_if(entry.parts, [](const Entry& part) {
        return part.route == "view" || part.route == "allocation";
      });
    }
    std::vector<std::string> spellings;
    for (const IValue& result : results) spellings.push_back(spelled(result));
    if (entry.is_operator) entry.results = join(spellings);
    siblings.push_back(std::move(entry));
  }

  /// A call may reach the device as another operator, or as many, without the dispatcher.
  void take_route(const char* route, const std::string& remark, std::string_view op = {}) {
    Entry& call = open_.back();
    if (!call.is_for_device) {
      if (!op.empty()) call.parts.push_back({route, std::string(op), "...", "", remark});
      return;
    }
    if (call.route.empty() || call.route == "generated") {
      call.route = route;
      call.remark = op.empty() || op == call.name || !remark.empty() ? remark : text("as ", op);
    }
  }

  at::CallbackHandle callback_;
  /// The calls that are under way, behind a root.
  std::vector<Entry> open_ = std::vector<Entry>(1);
};

void start_dispatch_log() {
  const DeviceLock lock = lock_device();
  switch_on(current_log, "trace_dispatch");
}

std::vector<Row> stop_dispatch_log() {
  DeviceLock lock = lock_device();
  const std::unique_ptr<DispatchLog> log = switch_off(current_log, "trace_dispatch");
  lock.unlock();
  return log->rows();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("start_dispatch_log", start_dispatch_log);
  api.def("stop_dispatch_log", stop_dispatch_log);
}

}  // namespace wick::bridge
