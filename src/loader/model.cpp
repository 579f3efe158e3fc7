#include "loader/model.h"

#include <iomanip>
#include <map>

#include "loader/failure.h"
#include "runtime/memory_use.h"
#include "runtime/run.h"
#include "support/float_mode.h"

namespace wick::loader {
namespace {

using format::Role;

Words example_sizes(const format::Model& model) {
  Words sizes;
  for (const format::Size* size : list(model.sizes())) sizes.push_back(size->example());
  return sizes;
}

/// Of a recipe.
int64_t result_bytes(const format::Program& recipe, const Numbers& numbers) {
  int64_t bytes = -1;
  for (const format::Buffer* buffer : list(recipe.buffers())) {
    if (buffer->role() == Role::Output) bytes = numbers[buffer->bytes()];
  }
  require_sound(bytes >= 0, "a recipe has no result");
  return bytes;
}

std::string in_mebibytes(uint64_t bytes) {
  return text(std::fixed, std::setprecision(1), static_cast<double>(bytes) / (1 << 20), " MiB");
}

}  // namespace

Model::Model(const std::string& path, std::string_view isa)
    : file_(path),
      signature_(file_.model()),
      code_(choose_code(file_, isa)),
      kernels_(load_kernels(code_)),
      example_(file_.model(), example_sizes(file_.model())),
      stored_(list(file_.model().stored()).size()),
      derived_(list(code_.recipes()).size()) {}

uint64_t Model::state_bytes() const {
  uint64_t bytes = 0;
  for (const format::Stored* stored : list(file_.model().stored()))
    bytes += stored->is_state() ? stored->bytes() : 0;
  return bytes;
}

std::string Model::summary() const {
  std::ostringstream out;
  const auto line = [&](const char* label, const auto&... parts) {
    out << std::left << std::setw(8) << label << text(parts...) << '\n';
  };
  const format::Model& model = file_.model();
  line("file", in_mebibytes(file_.bytes()), ", version ", file_.version(), " of the format");
  std::vector<std::string> codes;
  for (const format::Code* code : list(model.codes()))
    codes.push_back(code->name()->str() + (code == &code_ ? " (in use)" : ""));
  line("code", join(codes));
  for (const wick_port& port : signature_.inputs())
    line("input", port.name, ": ", port.description, port.is_written != 0 ? ", overwritten" : "");
  for (const format::Size* size : list(model.sizes()))
    line("size", size->name()->string_view(), ": ", size->lowest(), " to ", size->highest());
  for (const format::Condition* condition : list(model.conditions()))
    line("needs", condition->text()->string_view());
  const std::string example = signature_.describe(example_sizes(model));
  for (const wick_port& port : signature_.outputs())
    line("output", port.name, ": ", port.description, example.empty() ? "" : " for ", example);
  if (state_bytes() > 0) line("state", in_mebibytes(state_bytes()), " in each session");
  return out.str();
}

void Model::check_buffers(const Instance& instance, std::span<const wick_tensor> inputs,
                          const Words& output_bytes) const {
  for (int id = 0; const format::Buffer* buffer : list(instance.program->buffers())) {
    const int64_t bytes = instance.bytes[id++];
    const uint32_t index = buffer->index();
    const Role role = buffer->role();
    require_sound(
        role == Role::Input    ? index < inputs.size() && bytes == bytes_of(inputs[index])
        : role == Role::Output ? index < output_bytes.size() && bytes == output_bytes[index]
        : role == Role::Stored
            ? item(file_.model().stored(), index).bytes() == static_cast<uint64_t>(bytes)
        : role == Role::Derived ? bytes == result_bytes(item(code_.recipes(), index), example_)
                                : true,
        "a buffer has the wrong size");
  }
}

Model::Prepared Model::prepare(std::span<const wick_tensor> inputs, const Words& sizes,
                               int threads) const {
  const Numbers numbers(file_.model(), sizes);
  const auto refuse = [&](const auto&... reason) {
    throw Failure(WICK_BAD_TENSOR, "the model cannot take ", signature_.describe(sizes), ": ",
                  reason...);
  };
  for (const format::Condition* condition : list(file_.model().conditions())) {
    if (numbers[condition->number()] == 0) refuse("it needs ", condition->text()->string_view());
  }
  const format::Program& program = choose_program(code_, numbers, sizes);
  if (program.refusal() != nullptr) refuse(program.refusal()->string_view());

  Prepared prepared{Instance(program, numbers, kernels_, threads)};
  Words output_bytes;
  for (const wick_port& port : signature_.outputs()) {
    const Words shape = numbers[item(program.outputs(), output_bytes.size()).numbers()];
    require_sound(count(shape) == port.rank, "an output has the wrong rank");
    wick_tensor& output = prepared.outputs.emplace_back(wick_tensor{port.dtype, port.rank});
    std::ranges::copy(shape, output.shape);
    output_bytes.push_back(bytes_of(output));
  }
  check_buffers(prepared.instance, inputs, output_bytes);
  return prepared;
}

Instance Model::recipe(uint32_t number, int threads) const {
  const format::Program& program = item(code_.recipes(), number);
  Instance instance(program, example_, kernels_, threads);
  check_buffers(instance, {}, {result_bytes(program, example_)});
  return instance;
}

void Model::derive(const std::vector<uint32_t>& recipes, Team& team) const {
  std::map<uint32_t, uint32_t> last_readers;  // By stored tensor.
  int64_t total = 0;
  for (const uint32_t number : recipes) {
    const format::Program& program = item(code_.recipes(), number);
    total += round_up(result_bytes(program, example_), kAlignment);
    for (const format::Buffer* buffer : list(program.buffers())) {
      if (buffer->role() == Role::Stored) last_readers[buffer->index()] = number;
    }
  }
  // One block can have huge pages, which take far fewer faults.
  Memory rest = allocate(total);
  // The results serve threads in every mode.
  const FloatModeScope scope;
  Context context(team);
  std::map<uint32_t, Memory> sources;
  for (const uint32_t number : recipes) {
    const Instance instance = recipe(number, team.threads());
    Buffers buffers;
    buffers.reset(instance.image.interface.buffers);
    for (int id = 0; const format::Buffer* buffer : list(instance.program->buffers())) {
      if (buffer->role() == Role::Output) buffers.own(id, rest);
      if (buffer->role() == Role::Stored) {
        Memory& source = sources[buffer->index()];
        if (!source) source = file_.contents(item(file_.model().stored(), buffer->index()));
        buffers.own(id, source);
      }
      ++id;
    }
    if (const Outcome outcome = run(instance.image, buffers, context); outcome.error)
      std::rethrow_exception(outcome.error);
    derived_[number] = rest;
    rest = advanced(rest, round_up(result_bytes(*instance.program, example_), kAlignment));
    std::erase_if(sources, [&](const auto& source) {
      const bool is_done = last_readers[source.first] == number;
      if (is_done) file_.let_go(item(file_.model().stored(), source.first));
      return is_done;
    });
  }
}

void Model::bind_weights(const Instance& instance, Buffers& buffers, Team& team) const {
  const std::lock_guard lock(mutex_);
  const auto& all = list(instance.program->buffers());
  std::vector<uint32_t> missing;
  for (const format::Buffer* buffer : all) {
    if (buffer->role() == Role::Derived && !derived_[buffer->index()] &&
        std::ranges::count(missing, buffer->index()) == 0)
      missing.push_back(buffer->index());
  }
  if (!missing.empty()) {
    derive(missing, team);
    release_idle_blocks();
  }
  for (int id = 0; id < count(all); ++id) {
    const uint32_t index = all[id]->index();
    if (all[id]->role() == Role::Derived) buffers.addresses[id] = derived_[index].get();
    if (all[id]->role() != Role::Stored) continue;
    const format::Stored& stored = item(file_.model().stored(), index);
    if (stored.is_state()) continue;
    if (!stored_[index]) stored_[index] = file_.contents(stored);
    buffers.addresses[id] = stored_[index].get();
  }
}

}  // namespace wick::loader
