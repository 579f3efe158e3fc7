#include "cpu/schedule/schedule.h"

#include <map>
#include <set>

namespace wick {
namespace {

void settle_originals(Schedule& schedule) {
  std::map<int, int> last_readers;  // By storage.
  const auto note_reads = [&](const Schedule& reader, int number) {
    for (const Buffer& buffer : reader.buffers) {
      if (buffer.kind == Buffer::Kind::Existing) last_readers[buffer.storage] = number;
    }
  };
  const int program = count(schedule.recipes);
  for (int number = 0; number < program; ++number) note_reads(schedule.recipes[number], number);
  note_reads(schedule, program);
  for (Schedule& recipe : schedule.recipes) {
    if (!recipe.original) continue;
    recipe.original->last_reader = last_readers.at(recipe.original->storage);
    if (recipe.original->last_reader == program) recipe.original.reset();
  }
}

std::vector<Use> outer_uses_of(const Group& group) {
  std::set<int> inner;
  std::vector<Use> uses;
  for (const Nest& member : group.members) {
    for (const Use& use : uses_of(member)) {
      if (use.writes && &member != &group.members.back()) inner.insert(use.buffer);
      if (!inner.contains(use.buffer)) uses.push_back({use.buffer, use.writes});
    }
  }
  return uses;
}

}  // namespace

std::vector<Use> uses_of(const Nest& nest) {
  std::vector<Use> uses;
  for (int i = 0; nest.contraction && i < nest.contraction->operands; ++i)
    uses.push_back({nest.accesses[i].buffer, false});
  for (const Term& term : nest.terms) {
    const bool stores = term.kind == Term::Kind::Store;
    if (!stores && term.kind != Term::Kind::Load) continue;
    const bool is_direct = stores ? !term.scatters() : term.operands.empty();
    uses.push_back({nest.accesses[term.access].buffer, stores, is_direct ? term.access : -1});
  }
  return uses;
}

std::vector<Use> uses_of(const Step& step) {
  if (const auto* nest = std::get_if<Nest>(&step)) return uses_of(*nest);
  if (const auto* group = std::get_if<Group>(&step)) return outer_uses_of(*group);
  std::vector<Use> uses;
  if (const auto* call = std::get_if<LibraryCall>(&step)) {
    for (const Binding& read : call->reads) uses.push_back({read.buffer, false});
    for (const Binding& write : joined(call->writes, call->results))
      uses.push_back({write.buffer, true});
  } else if (const auto* routine = std::get_if<Routine>(&step)) {
    for (const Access& operand : routine->operands) uses.push_back({operand.buffer, false});
    uses.push_back({routine->result, true});
  } else if (const auto* save = std::get_if<Save>(&step)) {
    for (const Access& read : joined({save->target}, save->indices))
      uses.push_back({read.buffer, false});
  } else {
    uses.push_back({std::get<Check>(step).buffer, false});
  }
  return uses;
}

bool may_fail(const Step& step) {
  const auto* call = std::get_if<LibraryCall>(&step);
  return call != nullptr ? call->may_fail : std::holds_alternative<Check>(step);
}

bool is_kernel(const Step& step) {
  return std::holds_alternative<Nest>(step) || std::holds_alternative<Routine>(step) ||
         std::holds_alternative<Group>(step);
}

int parameters_read(const Step& step, const Schedule& schedule) {
  if (!is_kernel(step)) return 0;
  int64_t needed = 0;
  if (const auto* group = std::get_if<Group>(&step)) {
    for (const Nest& member : group->members)
      needed = std::max<int64_t>(needed, parameters_read(member, schedule));
    return static_cast<int>(needed);
  }
  const auto* nest = std::get_if<Nest>(&step);
  for (const Access& access : nest != nullptr ? nest->accesses : std::get<Routine>(step).operands) {
    if (access.buffer >= 0 && schedule.buffers[access.buffer].kind == Buffer::Kind::Parameters)
      needed = std::max(needed, access.view.offset.hint() + 1);
  }
  return static_cast<int>(needed);
}

Shape extents_of(const Step& step) {
  Shape extents;
  const auto add = [&](std::initializer_list<Shape> lists) {
    for (const Shape& list : lists) extents.insert(extents.end(), list.begin(), list.end());
  };
  const auto add_accesses = [&](const std::vector<Access>& accesses) {
    for (const auto& [buffer, view, index_strides, index_bounds] : accesses)
      add({view.shape, view.strides, {view.offset}, index_strides, index_bounds});
  };
  if (const auto* save = std::get_if<Save>(&step))
    add_accesses(joined({save->target}, save->indices));
  if (const auto* group = std::get_if<Group>(&step)) {
    for (const Nest& member : group->members) add({extents_of(member)});
    return extents;
  }
  if (!is_kernel(step)) return extents;
  const auto* nest = std::get_if<Nest>(&step);
  add_accesses(nest != nullptr ? nest->accesses : std::get<Routine>(step).operands);
  add({nest != nullptr ? nest->domain : std::get<Routine>(step).shape});
  if (nest != nullptr && nest->contraction) {
    add({nest->contraction->depth, nest->contraction->left_strides,
         nest->contraction->right_strides, nest->contraction->matrices});
  }
  return extents;
}

void remove_dead_stores(Schedule& schedule) {
  std::vector<bool> needed;
  for (const Buffer& buffer : schedule.buffers) needed.push_back(buffer.storage >= 0);
  for (auto step = schedule.steps.rbegin(); step != schedule.steps.rend(); ++step) {
    if (auto* nest = std::get_if<Nest>(&*step)) {
      for (Term& term : nest->terms) {
        // Emptied rather than erased, as terms refer to each other by position.
        if (term.kind == Term::Kind::Store && !needed[nest->accesses[term.access].buffer])
          term = {};
      }
      nest->prune();
    }
    for (const Use& use : uses_of(*step)) needed[use.buffer] = true;
  }
  std::erase_if(schedule.steps, [](const Step& step) {
    const auto* nest = std::get_if<Nest>(&step);
    return nest != nullptr && nest->terms.empty();
  });
}

Schedule make_schedule(const Graph& graph) {
  Schedule schedule = fuse(graph);
  remove_dead_stores(schedule);
  share_memory(schedule);
  postpone_writes(schedule);
  settle_originals(schedule);
  return schedule;
}

}  // namespace wick
