#include "export/code_writer.h"

#include "cpu/kernels/generators.h"
#include "cpu/kernels/space.h"
#include "cpu/plan/dependencies.h"
#include "cpu/plan/labels.h"
#include "export/linker.h"
#include "jit/jit.h"
#include "support/error.h"
#include "support/float_mode.h"

namespace wick::exporting {
namespace {

using format::Role;

/// What its time grows with.
Shape work_of(const Step& step) {
  if (const auto* nest = std::get_if<Nest>(&step)) {
    const bool has_depth = nest->contraction && nest->contraction->op != Op::Winograd;
    return joined(nest->domain, has_depth ? nest->contraction->depth : Shape{});
  }
  const auto& routine = std::get<Routine>(step);
  if (routine.op == Op::Loop) return routine.shape;
  const bool has_keys = routine.op == Op::Attention || routine.op == Op::AttentionGradient;
  return joined(routine.operands[0].view.shape,
                has_keys ? Shape{routine.operands[1].view.shape[2]} : Shape{});
}

}  // namespace

class CodeWriter::ProgramWriter {
 public:
  ProgramWriter(CodeWriter& code, const Schedule& schedule, const Words& replay, Symbols& symbols)
      : code_(code), schedule_(schedule), replay_(replay), symbols_(symbols), uses_(schedule) {}

  Written write(const std::vector<int>& teams, bool sizes_vary) && {
    written_.program = std::make_unique<format::ProgramT>();
    for (int id = 0; id < count(schedule_.buffers); ++id)
      written_.program->buffers.push_back(buffer(id));
    for (const int threads : teams) {
      written_.cycles = written_.operations = 0;
      format::PlanT& plan =
          *written_.program->plans.emplace_back(std::make_unique<format::PlanT>());
      plan.threads = threads;
      for (int position = 0; position < count(schedule_.steps); ++position)
        plan.steps.push_back(step(position, {code_.target_, threads, sizes_vary}));
    }
    return std::move(written_);
  }

 private:
  uint32_t number(const Extent& extent) { return symbols_.number_of(extent.at(replay_)); }
  std::vector<uint32_t> numbers(const Shape& extents) {
    return symbols_.numbers_of(kernels::extents_at(extents, replay_));
  }

  std::pair<Role, int> role_of(const Buffer& buffer) const {
    const Source& source = code_.source_;
    const int storage = buffer.storage;
    if (buffer.kind == Buffer::Kind::Kept) return {Role::Derived, buffer.recipe};
    if (buffer.kind == Buffer::Kind::Parameters) return {Role::Parameters, 0};
    if (storage < 0) return {Role::Temporary, 0};
    if (storage == Schedule::kKeptStorage) return {Role::Output, 0};
    if (storage >= kFirstOutput) return {Role::Output, storage - kFirstOutput};
    if (storage >= source.first_weight()) return {Role::Stored, storage - source.first_weight()};
    return {Role::Input, storage};
  }

  format::Buffer buffer(int id) {
    const Lifetime& lifetime = uses_.lifetimes[id];
    if (lifetime.first < 0) return {};
    const Buffer& own = schedule_.buffers[id];
    const auto [role, index] = role_of(own);
    return {role, static_cast<uint32_t>(index),
            symbols_.number_of(own.elements.at(replay_) * size_of(own.dtype)),
            static_cast<uint32_t>(lifetime.first), static_cast<uint32_t>(lifetime.last)};
  }

  std::unique_ptr<format::StepT> step(int position, const kernels::Machine& machine) {
    const Step& own = schedule_.steps[position];
    auto result = std::make_unique<format::StepT>();
    result->conflict = uses_.conflicts[position];
    if (const auto* test = std::get_if<Check>(&own)) {
      result->check = check(*test);
    } else if (const auto* saved = std::get_if<Save>(&own)) {
      result->save = save(*saved);
    } else {
      result->call = call(own, machine);
    }
    return result;
  }

  std::unique_ptr<format::CallT> call(const Step& step, const kernels::Machine& machine) {
    const kernels::Launch launch = kernels::plan_kernel(step, replay_, machine);
    const Extent work = numel(kernels::extents_at(work_of(step), replay_));
    written_.cycles += launch.cycles;
    written_.operations += launch.operations;
    auto result = std::make_unique<format::CallT>();
    result->kernel = code_.kernel_for(launch);
    result->arguments = symbols_.numbers_of(launch.arguments);
    result->tasks = symbols_.number_of(launch.tasks);
    result->workspace_bytes = symbols_.number_of(launch.workspace_bytes);
    result->work = symbols_.number_of(work);
    result->cycles_per_work = launch.cycles / std::max(kernels::estimate(work), 1.0);
    return result;
  }

  std::unique_ptr<format::CheckT> check(const Check& test) const {
    std::vector<std::string_view> origins;
    if (const int writer = uses_.first_writes[test.buffer]; writer != kNoStep)
      origins = origins_of(schedule_.steps[writer]);
    auto result = std::make_unique<format::CheckT>();
    result->buffer = test.buffer;
    result->message = text("an index or another value is out of range",
                           origins.empty() ? "" : text(" for ", origins.back()));
    return result;
  }

  std::unique_ptr<format::SaveT> save(const Save& saved) {
    const Access& target = saved.target;
    auto result = std::make_unique<format::SaveT>();
    result->buffer = target.buffer;
    result->element_bytes = size_of(schedule_.buffers[target.buffer].dtype);
    result->offset = number(target.view.offset);
    result->shape = numbers(target.view.shape);
    result->strides = numbers(target.view.strides);
    for (int i = 0; i < count(saved.indices); ++i) {
      auto& index = *result->indices.emplace_back(std::make_unique<format::SavedIndexT>());
      index.buffer = saved.indices[i].buffer;
      index.offset = number(saved.indices[i].view.offset);
      index.strides = numbers(saved.indices[i].view.strides);
      index.step = number(target.index_strides[i]);
      index.bound = number(target.index_bounds[i]);
    }
    return result;
  }

  CodeWriter& code_;
  const Schedule& schedule_;
  const Words& replay_;
  Symbols& symbols_;
  const Dependencies uses_;
  Written written_;
};

CodeWriter::Written CodeWriter::write(const Schedule& schedule, const Words& replay,
                                      Symbols& symbols, const std::vector<int>& teams,
                                      bool sizes_vary) {
  return ProgramWriter(*this, schedule, replay, symbols).write(teams, sizes_vary);
}

uint32_t CodeWriter::kernel_for(const kernels::Launch& launch) {
  const auto [number, is_new] = numbers_.try_emplace(launch.key, kernels_.size());
  if (is_new) kernels_.push_back(launch.generate());
  return number->second;
}

void CodeWriter::link_into(format::CodeT& code, Team& team) const {
  std::vector<std::string> objects(kernels_.size());
  for_each_in_team(team, count(kernels_), [&](int i) {
    const FloatModeScope scope;
    objects[i] = jit::compile_object(kernels_[i], processor_, jit::Addressing::Relative);
  });
  for (const std::string& object : objects) link_kernel(object, processor_, code);
}

}  // namespace wick::exporting
