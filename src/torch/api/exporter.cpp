// `torch.classes.wick.Exporter`, which `torch_wick.export` fills in and has write its file.

#include <torch/custom_class.h>

#include "export/export.h"
#include "runtime/features.h"
#include "torch/export/recorder.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/host.h"
#include "wick/runtime.h"

namespace wick::bridge {
namespace {

using Names = std::vector<std::string>;
using Tensors = std::vector<at::Tensor>;

/// From three words each.
std::vector<format::Number> formulas_of(const Words& words) {
  std::vector<format::Number> formulas;
  for (size_t i = 0; i + 2 < words.size(); i += 3)
    formulas.emplace_back(static_cast<format::Operation>(words[i]), words[i + 1], words[i + 2]);
  return formulas;
}

uint8_t dtype_for(const at::Tensor& tensor, const std::string& name) {
  const std::optional<DType> dtype = dtype_of(tensor.scalar_type());
  TORCH_CHECK_TYPE(dtype, "wick: an exported model cannot take or give ", tensor.scalar_type(),
                   ", as '", name, "' is");
  TORCH_CHECK_VALUE(tensor.dim() <= WICK_MAX_RANK, "wick: '", name, "' has ", tensor.dim(),
                    " axes, and an exported model takes at most ", int{WICK_MAX_RANK});
  return static_cast<uint8_t>(*dtype);
}

template <typename Table>
Table& add_to(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

class Exporter final : public torch::CustomClassHolder {
 public:
  void add_size(std::string name, int64_t lowest, int64_t highest, int64_t example) {
    format::SizeT& size = add_to(source_.model.sizes);
    std::tie(size.name, size.lowest, size.highest, size.example) =
        std::tuple(std::move(name), lowest, highest, example);
  }

  /// Each axis is a size, a factor and an offset.
  void add_input(std::string name, const at::Tensor& example, const std::vector<Words>& axes) {
    format::InputT& input = add_to(source_.model.inputs);
    input.dtype = dtype_for(example, name);
    input.name = std::move(name);
    for (const Words& axis : axes) input.axes.emplace_back(axis.at(0), axis.at(1), axis.at(2));
  }

  void add_output(std::string name, const at::Tensor& example) {
    format::OutputT& output = add_to(source_.model.outputs);
    output.dtype = dtype_for(example, name);
    output.name = std::move(name);
    output.example = example.sizes().vec();
  }

  void set_conditions(const Words& formulas, const Words& numbers, const Names& texts) {
    source_.model.numbers = formulas_of(formulas);
    for (size_t i = 0; i < numbers.size(); ++i) {
      format::ConditionT& condition = add_to(source_.model.conditions);
      condition.number = numbers[i];
      condition.text = texts.at(i);
    }
  }

  void set_weights(const Tensors& weights, bool sees_offsets, const Words& formulas,
                   Words candidates) {
    recorder_.emplace(source_, weights, sees_offsets, formulas_of(formulas), std::move(candidates));
  }

  std::optional<Words> next_sizes() { return recorder_.value().next_sizes(); }
  Tensors begin() { return recorder_.value().begin(); }
  int64_t calls() { return recorder_.value().calls(); }
  bool writes(const at::Tensor& weight) { return recorder_.value().writes(weight); }
  void refuse(std::string reason) { recorder_.value().refuse(std::move(reason)); }
  Words end(const Tensors& outputs) {
    const std::vector<int> calls = recorder_.value().end(outputs);
    return {calls.begin(), calls.end()};
  }

  /// Those of the instruction sets' variants that this processor can run, or cannot.
  Names variants(const Names& isas, bool can_run) const {
    Names names;
    for (const exporting::Variant& variant : variants_of(isas, true)) {
      if (std::ranges::all_of(variant.features, processor_has) == can_run)
        names.push_back(variant.name);
    }
    return names;
  }

  /// Gives the system's error number, or 0.
  int64_t write(const std::string& path, const Names& variants, std::string nesting,
                bool is_rehearsal, bool may_assume) {
    source_.model.nesting = std::move(nesting);
    try {
      exporting::export_model(
          source_,
          {variants_of(variants, false), host_target().processor, is_rehearsal, may_assume}, path,
          torch_host());
    } catch (const std::system_error& error) {
      return error.code().value();
    }
    return 0;
  }

 private:
  std::vector<exporting::Variant> variants_of(const Names& names, bool with_additions) const {
    const auto has = [&](DType dtype) { return with_additions && source_.dtypes.contains(dtype); };
    return exporting::variants_named(names, host_target(), has(DType::I8), has(DType::BF16));
  }

  exporting::Source source_;
  std::optional<ModelRecorder> recorder_;
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.class_<Exporter>("Exporter")
      .def(torch::init<>())
      .def("add_size", &Exporter::add_size)
      .def("add_input", &Exporter::add_input)
      .def("add_output", &Exporter::add_output)
      .def("set_conditions", &Exporter::set_conditions)
      .def("set_weights", &Exporter::set_weights)
      .def("next_sizes", &Exporter::next_sizes)
      .def("begin", &Exporter::begin)
      .def("calls", &Exporter::calls)
      .def("writes", &Exporter::writes)
      .def("refuse", &Exporter::refuse)
      .def("end", &Exporter::end)
      .def("variants", &Exporter::variants)
      .def("write", &Exporter::write);
}

}  // namespace wick::bridge
