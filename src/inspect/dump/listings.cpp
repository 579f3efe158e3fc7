#include "inspect/dump/listings.h"

#include <algorithm>

#include "inspect/dump/json.h"
#include "support/error.h"

namespace wick::dump {
namespace {

using Row = std::vector<std::string>;

std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      lines += row[i] + std::string(widths[i] - row[i].size() + 2, ' ');
    lines.erase(lines.find_last_not_of(' ') + 1);
    lines += '\n';
  }
  return lines;
}

std::string spell_tensor(const Argument& tensor) {
  const View& view = tensor.view;
  const bool is_plain = View{view.shape, view.strides, 0}.is_contiguous();
  return text("storage", tensor.storage, tensor.is_written ? "!" : "", ':', tensor.dtype, '[',
              join(view.shape, ","), ']',
              is_plain ? "" : text(" strides=[", join(view.strides, ","), ']'),
              view.offset == 0 ? "" : text(" offset=", view.offset));
}

std::string spell_all(const std::vector<Argument>& arguments);

std::string spell(const Argument& argument) {
  using enum Argument::Kind;
  switch (argument.kind) {
    case Tensor:
      return spell_tensor(argument);
    case Scalar:
      return text(argument.parameter < 0 ? "" : text('$', argument.parameter, '='),
                  Literal{argument.dtype, argument.bits});
    case Bool:
      return argument.bits != 0 ? "True" : "False";
    case Integer:
      return text(argument.bits);
    case Extent:
      return text(argument.extent);
    case Real:
      return text(Literal{DType::F64, argument.bits});
    case Text:
      return json::string(argument.text);
    case Device:
      return "device";
    case List:
      return '[' + spell_all(argument.items) + ']';
    case None:
      break;
  }
  return "None";
}

std::string spell_all(const std::vector<Argument>& arguments) {
  Row words;
  for (const Argument& argument : arguments) words.push_back(spell(argument));
  return join(words);
}

std::string names_used(const Outline& outline, const Outline::Step& step, bool writes) {
  Row names;
  for (const Outline::Use& use : step.uses) {
    const std::string& name = outline.buffers[use.buffer].name;
    if (use.writes == writes && std::find(names.begin(), names.end(), name) == names.end())
      names.push_back(name);
  }
  return join(names);
}

}  // namespace

std::string list_trace(const Trace& trace) {
  std::ostringstream out;
  for (int id = 0; id < count(trace.slots()); ++id) {
    const Slot& slot = trace.slots()[id];
    out << "storage" << id << ": " << slot.dtype << '[' << trace.extents()[slot.length_at] << "] "
        << (!slot.existed     ? "new"
            : slot.is_written ? "overwritten"
                              : "read")
        << '\n';
  }
  out << '\n';
  for (int position = 0; position < trace.size(); ++position) {
    const Instruction call = trace.decode(position);
    out << position << ": " << call.op->name << '(' << spell_all(call.arguments) << ')'
        << (call.results.empty() ? "" : " -> ") << spell_all(call.results) << '\n';
  }
  return out.str();
}

std::string list_steps(const Outline& outline) {
  std::ostringstream out;
  for (int id = 0; id < count(outline.steps); ++id) {
    const Outline::Step& step = outline.steps[id];
    out << id << ": " << (step.is_recipe ? "recipe " : "") << step.kind << ' ' << step.name;
    if (step.kernel >= 0) {
      out << " [" << join(step.extents, ",") << "]\n  code    kernels/"
          << outline.kernels[step.kernel].name << "\n  tasks   " << step.tasks
          << (step.threads > 1 ? text(" on ", step.threads, " threads") : " on one thread");
    }
    for (const bool writes : {false, true}) {
      if (const std::string names = names_used(outline, step, writes); !names.empty())
        out << (writes ? "\n  writes  " : "\n  reads   ") << names;
    }
    out << '\n';
  }
  return out.str();
}

std::string list_memory(const Outline& outline) {
  std::vector<Row> rows = {{"buffer", "layout", "bytes", "place", "offset", "steps"}};
  for (const Outline::Buffer& buffer : outline.buffers) {
    if (buffer.place == "scalars") continue;
    rows.push_back({buffer.name, buffer.layout, text(buffer.bytes), text(buffer.place),
                    buffer.offset < 0 ? "" : text(buffer.offset),
                    text(buffer.first, '-', buffer.last)});
  }
  return text("arena: ", outline.arena_bytes, " bytes\nworkspace: ", outline.workspace_bytes,
              " bytes a thread\n\n", aligned(rows));
}

}  // namespace wick::dump
