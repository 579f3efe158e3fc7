#include "torch/record/operator.h"

#include <torch/library.h>

#include "torch/api/registration.h"
#include "torch/operators/lists.h"
#include "torch/record/fallback.h"
#include "torch/record/unboxed.h"

namespace wick::bridge {
namespace {

bool mentions(const c10::TypePtr& type, c10::TypeKind kind) {
  const auto inner = type->containedTypes();
  return type->kind() == kind || (!inner.empty() && mentions(inner[0], kind));
}

using Operators = std::map<std::string_view, DeviceOperator>;

// Never destroyed: traces refer to it.
const Operators& operators() {
  static const Operators* table = [] {
    auto* made = new Operators;
    const std::map<std::string_view, MetaRule> rules = meta_rules();
    for (const TableEntry& entry : operator_table()) {
      const auto rule = rules.find(entry.functional);
      if (entry.geometry == TableEntry::Geometry::Meta && rule == rules.end()) continue;
      made->try_emplace(entry.name, entry, rule != rules.end() ? rule->second : nullptr);
    }
    return made;
  }();
  return *table;
}

class RecordingKernel final : public c10::OperatorKernel {
 public:
  explicit RecordingKernel(const DeviceOperator& op) : op_(op) {}

  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack* stack) {
    record_or_run(op_, *stack);
  }

 private:
  const DeviceOperator& op_;
};

}  // namespace

DeviceOperator::DeviceOperator(TableEntry table_entry, MetaRule rule)
    : entry(std::move(table_entry)), meta_rule(rule), handle(find_operator(entry.name)) {
  for (const c10::Argument& argument : handle.schema().arguments()) {
    const int position = count(parameters);
    const c10::TypePtr& type = argument.real_type();
    const bool varies = entry.varying.has(position);
    parameters.push_back({
        .is_scalar = mentions(type, c10::TypeKind::NumberType) ||
                     (varies && mentions(type, c10::TypeKind::FloatType)),
        .is_extent = mentions(type, c10::TypeKind::SymIntType) || varies,
        .is_written = argument.alias_info() != nullptr && argument.alias_info()->isWrite(),
        .is_out = argument.is_out() && entry.form == TableEntry::Form::Out,
        .takes_indices = *type == *c10::ListType::ofOptionalTensors(),
    });
    const bool is_self = position == 0 && entry.form == TableEntry::Form::InPlace;
    if (is_self || parameters.back().is_out) targets.push_back(position);
  }
  for (const bool may_fail : {false, true}) {
    traced[may_fail] = {{entry.name, entry.lowering, may_fail}, this};
  }
}

bool DeviceOperator::is_default(int position, const c10::IValue& value) const {
  const std::optional<c10::IValue>& usual = handle.schema().arguments()[position].default_value();
  if (usual && usual->isInt() && value.isInt()) return usual->toInt() == value.toInt();
  return usual && usual->isScalar() && !value.isComplexDouble() &&
         std::bit_cast<int64_t>(usual->toScalar().toDouble()) ==
             std::bit_cast<int64_t>(value.toScalar().toDouble());
}

c10::OperatorHandle find_operator(std::string_view qualified_name) {
  const size_t dot = std::min(qualified_name.find('.'), qualified_name.size());
  const std::string name(qualified_name.substr(0, dot));
  const std::string overload(qualified_name.substr(std::min(dot + 1, qualified_name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
}

const DeviceOperator& device_operator(std::string_view qualified_name) {
  return operators().at(qualified_name);
}

void register_table(torch::Library& aten) {
  const auto is_free = [](std::string_view name) {
    return !find_operator(name).hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1);
  };
  register_list_forms(aten);
  for (const auto& [name, op] : operators()) {
    if (!is_free(name) || register_unboxed(aten, op)) continue;
    aten.impl(std::string(name).c_str(),
              torch::CppFunction::makeFromBoxedFunctor(std::make_unique<RecordingKernel>(op)));
  }
  for (const std::string_view name : shadowed_operators()) {
    if (!is_free(name)) continue;
    aten.impl(std::string(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run_at_once>());
  }
}

}  // namespace wick::bridge
