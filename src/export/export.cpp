#include "export/export.h"

#include "export/file_writer.h"
#include "export/programs.h"
#include "support/float_mode.h"

namespace wick::exporting {
namespace {

using format::Role;

// A recipe is cut for so many, and so serves any team.
constexpr int kRecipeThreads = 64;

/// The object interface of older FlatBuffers cannot copy a table.
std::unique_ptr<format::ModelT> copy_of(const format::ModelT& model) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(format::Model::Pack(builder, &model));
  return format::UnPackModel(builder.GetBufferPointer());
}

class Exporter {
 public:
  Exporter(const Source& source, const Settings& settings, Team& team)
      : source_(source),
        settings_(settings),
        team_(team),
        model_(copy_of(source.model)),
        recipes_(source),
        host_kernels_(settings.host, KeepKernels::InMemory) {}

  void write(const std::string& path) {
    copy_conditions();
    for (const Variant& variant : settings_.variants) add_code(variant);
    choose_what_to_store();
    for (int i = 0; i < count(writers_); ++i) finish_code(*model_->codes[i], writers_[i]);
    model_->numbers = numbers_.numbers();
    write_file(path, *model_, data_);
  }

 private:
  void copy_conditions() {
    std::vector<uint32_t> places;
    for (const format::Number& number : source_.model.numbers) {
      places.push_back(
          number.operation() <= format::Operation::Size
              ? numbers_.add(number.operation(), number.a())
              : numbers_.add(number.operation(), places[number.a()], places[number.b()]));
    }
    for (const auto& condition : model_->conditions) condition->number = places[condition->number];
  }

  void add_code(const Variant& variant) {
    Target target = variant.target;
    target.cores = team_.threads();
    CodeWriter& writer = writers_.emplace_back(
        source_, target, settings_.is_rehearsal ? settings_.host : target.processor);
    format::CodeT& code = *model_->codes.emplace_back(std::make_unique<format::CodeT>());
    code.name = variant.name;
    if (!settings_.is_rehearsal) code.features = variant.features;
    const Workshop workshop{source_, target, settings_.may_assume, numbers_, recipes_, writer};
    for (const Family& family : source_.families)
      std::ranges::move(programs_for(family, workshop), std::back_inserter(code.programs));
  }

  void choose_what_to_store() {
    std::vector<bool> is_read(source_.weights.size());
    for (const auto& code : model_->codes) {
      for (const auto& program : code->programs) {
        for (const format::Buffer& buffer : program->buffers) {
          if (buffer.role() == Role::Stored) is_read[buffer.index()] = true;
        }
      }
    }
    Words bytes;
    for (const Weight& weight : source_.weights) {
      encodings_.push_back(encoding_for(weight, is_read[bytes.size()]));
      bytes.push_back(static_cast<int64_t>(encoded_bytes(encodings_.back(), weight.bytes)));
    }
    recipes_.choose(is_read, bytes);
  }

  // These two give a place among the stored tensors, which thus lie in the order of their use.

  uint32_t store_weight(uint32_t number) {
    const auto [place, is_new] = weight_places_.try_emplace(number, data_.size());
    const Weight& weight = source_.weights[number];
    if (is_new) {
      data_.push_back({[&weight] { return weight.elements; }, weight.bytes, encodings_[number],
                       weight.is_written});
    }
    return place->second;
  }

  uint32_t store_result(int recipe) {
    const auto [place, is_new] = result_places_.try_emplace(recipe, data_.size());
    if (is_new) {
      data_.push_back({[this, recipe] { return recipes_.result_of(recipe, host_kernels_, team_); },
                       recipes_[recipe].bytes});
    }
    return place->second;
  }

  /// `own` has the places of those of the file's recipes that the code has so far.
  void renumber(format::ProgramT& program, format::CodeT& code, CodeWriter& writer,
                std::map<int, uint32_t>& own) {
    for (format::Buffer& buffer : program.buffers) {
      if (buffer.role() == Role::Stored) buffer.mutate_index(store_weight(buffer.index()));
      if (buffer.role() != Role::Derived) continue;
      const auto number = static_cast<int>(buffer.index());
      const Recipes::Recipe& recipe = recipes_[number];
      if (recipe.is_stored) {
        buffer.mutate_role(Role::Stored);
        buffer.mutate_index(store_result(number));
        continue;
      }
      const auto [place, is_new] = own.try_emplace(number, code.recipes.size());
      buffer.mutate_index(place->second);
      if (!is_new) continue;
      Prover prover({});
      Symbols no_sizes(prover, {}, numbers_);
      code.recipes.push_back(
          writer.write(recipe.schedule, recipe.replay, no_sizes, {kRecipeThreads}, false).program);
      renumber(*code.recipes.back(), code, writer, own);
    }
  }

  void finish_code(format::CodeT& code, CodeWriter& writer) {
    std::map<int, uint32_t> own;
    for (const auto& program : code.programs) renumber(*program, code, writer, own);
    writer.link_into(code, team_);
  }

  const Source& source_;
  const Settings& settings_;
  Team& team_;
  std::unique_ptr<format::ModelT> model_;
  NumberTable numbers_;
  Recipes recipes_;
  KernelCache host_kernels_;
  std::deque<CodeWriter> writers_;           // By code.
  std::vector<format::Encoding> encodings_;  // By weight.
  std::vector<Data> data_;
  std::map<uint32_t, uint32_t> weight_places_;
  std::map<int, uint32_t> result_places_;
};

}  // namespace

void export_model(const Source& source, const Settings& settings, const std::string& path,
                  Team& team) {
  // A file serves every mode, so none of its constants may be flushed.
  const FloatModeScope scope;
  Exporter(source, settings, team).write(path);
}

}  // namespace wick::exporting
