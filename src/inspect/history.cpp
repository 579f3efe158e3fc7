#include "inspect/history.h"

#include <algorithm>
#include <optional>

#include "inspect/excerpt.h"
#include "support/error.h"

namespace wick {
namespace {

using Kind = Argument::Kind;

// Both trade memory against finding the nearest program. An instruction takes some 500 bytes.
constexpr int kMostPrograms = 64;
constexpr int64_t kMostInstructions = 1 << 16;

/// The lengths of the start and of the end that two sequences share.
std::pair<int, int> shared_ends(const Words& a, const Words& b) {
  const auto head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  const auto tail = std::mismatch(a.rbegin(), a.rend() - head, b.rbegin(), b.rend() - head).first;
  return {head, tail - a.rbegin()};
}

int equal_words(const Words& a, const Words& b) {
  int equal = 0;
  for (size_t i = 0; i < a.size() && a.size() == b.size(); ++i) equal += a[i] == b[i];
  return equal;
}

std::string bracketed(const Shape& shape) { return text('[', join(shape), ']'); }

std::string spelled(const Argument& argument) {
  switch (argument.kind) {
    case Kind::Tensor:
      return text(argument.dtype, bracketed(argument.view.shape));
    case Kind::Scalar:
      return text(Literal{argument.dtype, argument.bits});
    case Kind::Real:
      return text(Literal{DType::F64, argument.bits});
    case Kind::Bool:
      return argument.bits != 0 ? "True" : "False";
    case Kind::Integer:
      return text(argument.bits);
    case Kind::Extent:
      return text(argument.extent);
    case Kind::Text:
      return text('\'', argument.text, '\'');
    case Kind::Device:
      return "a device";
    case Kind::None:
      return "None";
    case Kind::List:
      break;
  }
  if (!argument.items.empty() && argument.items[0].is_tensor())
    return text("a list of ", argument.items.size());
  std::vector<std::string> items(argument.items.size());
  std::transform(argument.items.begin(), argument.items.end(), items.begin(), spelled);
  return text('[', join(items), ']');
}

std::string transition(const std::string& from, const std::string& to) {
  return text("went from ", from, " to ", to);
}

/// What is compared, in the order of how likely it is to be the reason.
enum class Aspect : uint8_t { Structure, Broadcasting, Sizes, Strides };

bool broadcasts_alike(const Extent& a, const Extent& b) {
  return std::min<int64_t>(a.hint(), 2) == std::min<int64_t>(b.hint(), 2);
}

/// Compares one position of two traces that have the same operators.
class Comparison {
 public:
  Comparison(const Trace& earlier, const Trace& later, int position, Aspect aspect)
      : earlier_(earlier), later_(later), position_(position), aspect_(aspect) {}

  /// Empty if they are alike.
  std::string change_of(const Argument& was, const Argument& now) const {
    const auto in_full = [&] { return transition(spelled(was), spelled(now)); };
    if (was.kind != now.kind || was.items.size() != now.items.size()) return in_full();
    if (was.is_tensor()) return change_of_tensor(was, now);
    if (was.kind == Kind::List) {
      for (int i = 0; i < count(was.items); ++i) {
        const std::string change = change_of(was.items[i], now.items[i]);
        if (!change.empty()) return was.items[i].is_tensor() ? change : in_full();
      }
      return "";
    }
    if (was.kind == Kind::Extent)
      return aspect_ == Aspect::Sizes && was.extent != now.extent ? in_full() : "";
    if (was.dtype != now.dtype) return transition(text(was.dtype), text(now.dtype));
    if (was.form != now.form) return "went between a Python number and a CPU tensor";
    const bool are_parameters = was.parameter >= 0 && now.parameter >= 0;
    return are_parameters || (was.bits == now.bits && was.text == now.text) ? "" : in_full();
  }

 private:
  std::string change_of_tensor(const Argument& was, const Argument& now) const {
    const View& a = was.view;
    const View& b = now.view;
    if (was.dtype != now.dtype || a.rank() != b.rank() ||
        (aspect_ == Aspect::Sizes && a.shape != b.shape) ||
        (aspect_ == Aspect::Broadcasting &&
         !std::equal(a.shape.begin(), a.shape.end(), b.shape.begin(), broadcasts_alike))) {
      return transition(spelled(was), spelled(now));
    }
    const Slot& old_slot = earlier_.slots()[was.storage];
    const Slot& new_slot = later_.slots()[now.storage];
    if (was.storage != now.storage || old_slot.existed != new_slot.existed)
      return transition(source_of(earlier_, was.storage), source_of(later_, now.storage));
    if (aspect_ != Aspect::Strides) return "";
    if (a.strides != b.strides)
      return transition("strides " + bracketed(a.strides), bracketed(b.strides));
    if (a.offset != b.offset) return transition(text("offset ", a.offset), text(b.offset));
    const int64_t old_bytes = earlier_.length_of(was.storage) * size_of(old_slot.dtype);
    const int64_t new_bytes = later_.length_of(now.storage) * size_of(new_slot.dtype);
    if (old_bytes == new_bytes) return "";
    return transition(text("a storage of ", old_bytes, " bytes"), text("one of ", new_bytes));
  }

  std::string source_of(const Trace& trace, int slot) const {
    if (const int writer = last_writer(trace, slot, position_); writer >= 0)
      return text("the result of operator ", writer + 1, " (", trace.decode(writer).op->name, ')');
    const auto first = trace.slots().begin();
    if (!first[slot].existed) return "an empty tensor";
    return text("input ", std::count_if(first, first + slot + 1,
                                        [](const Slot& other) { return other.existed; }));
  }

  const Trace& earlier_;
  const Trace& later_;
  int position_;
  Aspect aspect_;
};

Change change_of_operators(const Trace& earlier, const Trace& later, int position) {
  const auto name = [&](const Trace& trace) { return trace.decode(position).op->name; };
  std::string predicate =
      position == later.size() ? text("now end before ", name(earlier))
      : position == earlier.size()
          ? text("now go on with ", name(later))
          : text("changed at number ", position + 1, ", from ", name(earlier), " to ", name(later));
  if (earlier.size() != later.size())
    predicate += text(", and there are ", later.size(), " where there were ", earlier.size());
  return {Change::Kind::Operators, "the operators", predicate,
          std::min(position, later.size() - 1)};
}

std::optional<Change> change_of_arguments(const Trace& earlier, const Trace& later, Aspect aspect,
                                          const CompileHistory::ArgumentNames& names) {
  const auto kind = aspect == Aspect::Structure ? Change::Kind::Argument : Change::Kind::Shape;
  for (int position = 0; position < later.size(); ++position) {
    const Instruction was = earlier.decode(position);
    const Instruction now = later.decode(position);
    const Comparison comparison(earlier, later, position, aspect);
    const int arguments = count(now.arguments);
    for (int i = 0; i < arguments + count(now.results); ++i) {
      const auto at = [&](const Instruction& call) -> const Argument& {
        return i < arguments ? call.arguments[i] : call.results[i - arguments];
      };
      const std::string change = comparison.change_of(at(was), at(now));
      if (change.empty()) continue;
      const std::string part = i < arguments ? text('`', names(*now.op, i), '`') : "the result";
      return Change{kind, text(part, " of ", now.op->name), change, position};
    }
    if (was.may_lower != now.may_lower) {
      return Change{kind, text(now.op->name),
                    now.may_lower ? "is now generated" : "is now a library call", position};
    }
    if (was.convolves_directly != now.convolves_directly)
      return Change{kind, text(now.op->name), "has another `convolution` option", position};
  }
  return std::nullopt;
}

}  // namespace

const CompileHistory::Program* CompileHistory::nearest_to(const Program& program) const {
  const Program* nearest = nullptr;
  std::tuple<double, int, int> best = {0.5, 0, 0};
  for (const Program& earlier : programs_) {
    const auto [head, tail] = shared_ends(earlier.operators, program.operators);
    const double longer = std::max(earlier.outline.size(), program.outline.size());
    const std::tuple likeness = {
        (head + tail) / longer,
        equal_words(earlier.outline.structure(), program.outline.structure()),
        equal_words(earlier.outline.extents(), program.outline.extents())};
    if (likeness < best) continue;
    best = likeness;
    nearest = &earlier;
  }
  return nearest;
}

Change CompileHistory::compare(const Program& earlier, const Program& later) const {
  const Trace& was = earlier.outline;
  const Trace& now = later.outline;
  if (earlier.operators != later.operators)
    return change_of_operators(was, now, shared_ends(earlier.operators, later.operators).first);
  if (was.structure() != now.structure()) {
    if (auto change = change_of_arguments(was, now, Aspect::Structure, names_)) return *change;
  }
  for (int slot = 0; slot < std::min(count(earlier.outputs), count(later.outputs)); ++slot) {
    if (!later.outputs[slot] || earlier.outputs[slot]) continue;
    const int writer = last_writer(now, slot, now.size());
    return {Change::Kind::Output, text("the result of ", now.decode(writer).op->name),
            "is now still held when the work runs", writer};
  }
  if (earlier.are_private != later.are_private) {
    return {Change::Kind::Layout, "the layout that the work before left its results in", "changed"};
  }
  for (const Aspect aspect : {Aspect::Broadcasting, Aspect::Sizes, Aspect::Strides}) {
    if (auto change = change_of_arguments(was, now, aspect, names_)) return *change;
  }
  return {Change::Kind::Nothing, "nothing",
          "changed, but that program belongs to another graph or has left the cache"};
}

Change CompileHistory::add(const Trace& trace, const std::vector<bool>& outputs) {
  Excerpt whole =
      excerpt(trace, {0, trace.size()}, [&](int slot) { return trace.slots()[slot].existed; });
  Program program{++last_number_, std::move(whole.trace), trace.operators()};
  for (const int slot : whole.origins) {
    program.outputs.push_back(outputs[slot]);
    program.are_private.push_back(trace.slots()[slot].layout_at >= 0);
  }

  Change change{.subject = "no earlier program", .predicate = "is like it"};
  if (const Program* nearest = nearest_to(program)) {
    change = compare(*nearest, program);
    change.nearest = nearest->number;
    program.family = nearest->family;
    change.repeats = ++(*program.family)[change.subject];
  } else {
    program.family = std::make_shared<std::map<std::string, int>>();
  }
  change.program = program.number;

  instructions_ += trace.size();
  programs_.push_back(std::move(program));
  while (count(programs_) > kMostPrograms ||
         (instructions_ > kMostInstructions && count(programs_) > 1)) {
    instructions_ -= programs_.front().outline.size();
    programs_.pop_front();
  }
  return change;
}

}  // namespace wick
