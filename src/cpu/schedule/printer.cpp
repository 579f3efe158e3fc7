#include "cpu/schedule/printer.h"

#include "support/error.h"

namespace wick {
namespace {

constexpr std::array<std::string_view, 8> kTermNames = {"constant", "position", "load",    "arith",
                                                        "reduce",   "scan",     "product", "store"};

void print(std::ostream& out, const Schedule& schedule, const Access& access) {
  if (access.buffer >= 0) out << ' ' << name_of(schedule, access.buffer);
  out << " [" << join(access.view.strides, ",") << "]+" << access.view.offset;
}

void print(std::ostream& out, const Schedule& schedule, const Nest& nest) {
  out << "nest " << nest.name();
  for (int axis = 0; axis < count(nest.domain); ++axis)
    out << (nest.serial[axis] ? " serial:" : " ") << nest.domain[axis];
  out << '\n';
  for (int id = 0; id < count(nest.terms); ++id) {
    const Term& term = nest.terms[id];
    using enum Term::Kind;
    out << "  " << (term.kind == Store ? "" : text('%', id, ": ", term.dtype, " = "))
        << (term.kind == Arith ? name_of(term.arith) : kTermNames[static_cast<int>(term.kind)]);
    if (term.kind == Reduce || term.kind == Scan || (term.kind == Store && term.bits != 0))
      out << ' ' << name_of(term.arith);
    if (term.kind == Constant) out << ' ' << Literal{term.dtype, term.bits};
    if (term.kind == Product && nest.contraction) {
      for (int i = 0; i < nest.contraction->operands; ++i) print(out, schedule, nest.accesses[i]);
      out << " depth [" << join(nest.contraction->depth, ",") << ']';
    }
    if (term.access >= 0) print(out, schedule, nest.accesses[term.access]);
    for (const int operand : term.operands) out << " %" << operand;
    out << '\n';
  }
}

}  // namespace

std::string name_of(const Schedule& schedule, int id) {
  const Buffer& buffer = schedule.buffers[id];
  if (buffer.kind == Buffer::Kind::Parameters) return "parameters";
  if (buffer.kind == Buffer::Kind::Kept) return text("kept", buffer.recipe);
  if (buffer.storage == Schedule::kKeptStorage) return "kept";
  return buffer.storage >= 0 ? text("storage", buffer.storage) : text("temporary", id);
}

std::ostream& operator<<(std::ostream& out, const Schedule& schedule) {
  for (int i = 0; i < count(schedule.recipes); ++i)
    out << "recipe " << i << " {\n" << schedule.recipes[i] << "}\n";
  for (const Step& step : schedule.steps) {
    if (const auto* nest = std::get_if<Nest>(&step)) {
      print(out, schedule, *nest);
      continue;
    }
    if (const auto* group = std::get_if<Group>(&step)) {
      out << "group in bands of " << group->band_elements << " {\n";
      for (const Nest& member : group->members) print(out, schedule, member);
      out << "}\n";
      continue;
    }
    const auto* call = std::get_if<LibraryCall>(&step);
    out << (call != nullptr                      ? text("library ", call->instruction)
            : is_kernel(step)                    ? std::get<Routine>(step).name()
            : std::holds_alternative<Save>(step) ? "save"
                                                 : "check");
    for (const Use& use : uses_of(step))
      out << (use.writes ? " ->" : " ") << name_of(schedule, use.buffer);
    out << '\n';
  }
  return out;
}

}  // namespace wick
