#include "inspect/dump/outline.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>

#include "cpu/plan/groups.h"
#include "cpu/plan/labels.h"
#include "cpu/schedule/printer.h"
#include "support/error.h"

namespace wick::dump {
namespace {

// With its number and suffix, a kernel's name must fit in a file's.
constexpr size_t kLongestKernelName = 120;

std::string file_name_for(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; },
      '_');
  return name.substr(0, kLongestKernelName);
}

std::string_view place_of(const Buffer& buffer) {
  switch (buffer.kind) {
    case Buffer::Kind::Existing:
      return "input";
    case Buffer::Kind::Computed:
      return buffer.storage < 0 ? "arena" : "output";
    case Buffer::Kind::Returned:
      return "library";
    case Buffer::Kind::Kept:
      return "kept";
    case Buffer::Kind::Parameters:
      break;
  }
  return "scalars";
}

std::string_view kind_of(const Step& kernel) {
  if (const auto* routine = std::get_if<Routine>(&kernel)) {
    return routine->op == Op::WinogradGradient || routine->op == Op::Loop ? "contraction"
           : routine->op == Op::Sort                                      ? "reduction"
                                                                          : "attention";
  }
  const auto* group = std::get_if<Group>(&kernel);
  const auto nests =
      group != nullptr ? std::span(group->members) : std::span(&std::get<Nest>(kernel), 1);
  return std::ranges::any_of(nests, [](const Nest& nest) { return nest.contraction.has_value(); })
             ? "contraction"
         : std::ranges::any_of(nests, &Nest::has_serial_axes) ? "reduction"
                                                              : "loops";
}

class Outliner {
 public:
  Outliner(const Trace& trace, const Words& replay, const kernels::Machine& machine)
      : trace_(trace), replay_(replay), outline_{.machine = machine, .operators = trace.size()} {
    for (int position = 0; position < trace.size(); ++position) {
      const Instruction instruction = trace.decode(position);
      for (const Argument* tensor : joined(instruction.destinations(), instruction.tensors())) {
        if (tensor->is_tensor()) eager_views_.try_emplace(tensor->storage, tensor->view);
      }
    }
  }

  Outline run(const Plan& plan) && {
    for (int storage = 0; storage < count(trace_.slots()); ++storage) {
      if (const int at = trace_.slots()[storage].layout_at; at >= 0)
        transposed_[storage] = part(trace_.extents(), at, at + 2);
    }
    for (const Output& output : plan.schedule->private_outputs)
      transposed_[output.storage] = numbers(output.transposed);
    add_plan(plan, -1);
    outline_.arena_bytes = plan.image.arena_bytes;
    outline_.workspace_bytes = plan.image.workspace_bytes;
    return std::move(outline_);
  }

 private:
  Words numbers(const Shape& shape) const {
    Words values;
    for (const Extent& extent : shape) values.push_back(extent.in(replay_));
    return values;
  }

  int64_t visits(const View& view) const {
    int64_t product = 1;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.strides[axis].in(replay_) != 0) product *= view.shape[axis].in(replay_);
    }
    return product;
  }

  /// A buffer has no shape, but a view's strides tell where its axes start, padding included.
  Words shape_from_strides(int64_t elements, const View* view) const {
    Words strides = {1};
    for (int axis = 0; view != nullptr && axis < view->rank(); ++axis) {
      if (view->shape[axis].in(replay_) != 1)
        strides.push_back(std::abs(view->strides[axis].in(replay_)));
    }
    std::sort(strides.rbegin(), strides.rend());
    Words shape;
    for (const int64_t stride : strides) {
      if (stride == 0 || stride >= elements || elements % stride != 0) continue;
      shape.push_back(elements / stride);
      elements = stride;
    }
    return shape;
  }

  /// `written` is the view of the buffer's first use, if that has one.
  Words memory_shape(const Buffer& buffer, const View* written) const {
    const int64_t elements = buffer.elements.in(replay_);
    if (const auto found = transposed_.find(buffer.storage); found != transposed_.end()) {
      const int64_t rows = found->second[0];
      const int64_t columns = found->second[1];
      return {elements / (rows * columns), columns, rows};
    }
    const auto eager = eager_views_.find(buffer.storage);
    return shape_from_strides(elements, eager != eager_views_.end() ? &eager->second : written);
  }

  int add_buffer(const Plan& plan, int id, std::string name) {
    const Buffer& buffer = plan.schedule->buffers[id];
    const std::vector<Temporary>& temporaries = plan.image.temporaries;
    const auto temporary = std::ranges::lower_bound(temporaries, id, {}, &Temporary::buffer);
    std::string_view place = place_of(buffer);
    if (place == "arena" && temporary->lender >= 0) place = "borrowed";
    const int next = count(outline_.buffers);
    if (place == "input") {
      // Recipes read the same storages as the program does.
      if (const int known = inputs_.try_emplace(buffer.storage, next).first->second; known != next)
        return known;
    }
    outline_.buffers.push_back({.name = std::move(name),
                                .place = place,
                                .bytes = size_of(buffer.dtype) * buffer.elements.in(replay_),
                                .offset = place == "arena" ? temporary->offset : -1});
    return next;
  }

  /// `result` is the buffer that a recipe fills, and -1 for the program.
  void add_plan(const Plan& plan, int result) {
    const Schedule& schedule = *plan.schedule;
    const std::string prefix = result < 0 ? "" : outline_.buffers[result].name + '.';
    std::vector<int> listed(schedule.buffers.size());
    std::set<int> used;
    for (const Step& step : schedule.steps) {
      for (const Use& use : uses_of(step)) used.insert(use.buffer);
    }
    for (const int id : used) {
      const Buffer& buffer = schedule.buffers[id];
      listed[id] =
          buffer.storage == Schedule::kKeptStorage
              ? result
              : add_buffer(plan, id, (buffer.storage < 0 ? prefix : "") + name_of(schedule, id));
      if (buffer.kind == Buffer::Kind::Kept)
        add_plan(dynamic_cast<const Plan&>(*plan.recipes[buffer.recipe]), listed[id]);
    }
    Schedule alone{.buffers = schedule.buffers};
    for (const Step& step : schedule.steps) {
      Outline::Step entry = describe(step, schedule);
      alone.steps = {step};
      entry.formula = text(alone);
      entry.is_recipe = result >= 0;
      for (const Use& use : uses_of(step))
        entry.uses.push_back(note_use(step, use, schedule.buffers[use.buffer], listed[use.buffer]));
      outline_.steps.push_back(std::move(entry));
    }
  }

  Outline::Use note_use(const Step& step, const Use& use, const Buffer& buffer, int listed) {
    const auto* nest = std::get_if<Nest>(&step);
    const View* view =
        nest != nullptr && use.access >= 0 ? &nest->accesses[use.access].view : nullptr;
    const int64_t elements = buffer.elements.in(replay_);
    Outline::Buffer& entry = outline_.buffers[listed];
    entry.last = count(outline_.steps);
    if (entry.first < 0) {
      entry.first = entry.last;
      entry.layout = text(buffer.dtype, '[', join(memory_shape(buffer, view), ","), ']');
    }
    if (view == nullptr) return {listed, use.writes, nest == nullptr};
    return {listed, use.writes, visits(*view) == elements,
            text('[', join(numbers(view->shape), ","), "] strides [",
                 join(numbers(view->strides), ","), "] offset ", view->offset.in(replay_))};
  }

  Outline::Step describe(const Step& step, const Schedule& schedule) {
    if (const auto* call = std::get_if<LibraryCall>(&step)) {
      const std::string_view name = trace_.decode(call->instruction).op->name;
      return {.name = std::string(name), .kind = "library", .operators = {name}};
    }
    if (std::holds_alternative<Save>(step)) return {.name = "save", .kind = "check"};
    if (!is_kernel(step)) return {.name = "check", .kind = "check"};
    Outline::Step entry{.name = label_of(step).name,
                        .kind = kind_of(step),
                        .operators = origins_of(step),
                        .extents = extents_to_show(step, replay_)};
    const auto list_kernel = [&](kernels::Launch& launch) {
      const auto [found, is_new] = kernels_.try_emplace(launch.key, count(outline_.kernels));
      entry.kernel = found->second;
      if (is_new) {
        outline_.kernels.push_back(
            {text(entry.kernel, '-', file_name_for(entry.name)), std::move(launch.generate)});
      }
      return nullptr;
    };
    const KernelCall call = plan_call(step, schedule, replay_, outline_.machine, list_kernel);
    entry.tasks = call.tasks;
    entry.threads = call.threads;
    entry.operations = call.operations;
    return entry;
  }

  const Trace& trace_;
  const Words& replay_;
  Outline outline_;
  std::map<int, View> eager_views_;  // By storage: the first that the trace has.
  std::map<int, Words> transposed_;  // By storage in the private layout: rows and columns.
  std::map<int, int> inputs_;        // By storage: its buffer.
  std::map<Words, int> kernels_;     // By key.
};

}  // namespace

Outline outline_of(const Trace& trace, const Plan& plan, const Words& replay) {
  return Outliner(trace, replay, plan.machine).run(plan);
}

}  // namespace wick::dump
