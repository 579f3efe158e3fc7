#include "loops/loops.h"
#include "support/error.h"

namespace wick::loops {
namespace {

constexpr std::array<std::string_view, 24> kKindNames = {
    "constant", "argument", "buffer", "begin",    "end",      "workspace", "scratch", "arith",
    "splat",    "lanes",    "slice",  "exchange", "reverse",  "twice",     "dot",     "pairs",
    "widen",    "advance",  "load",   "store",    "prefetch", "loop",      "carried", "final"};

std::string registers(const std::vector<int>& ids) {
  return ids.empty() ? "" : " %" + join(ids, ", %");
}

void print(std::ostream& out, const Kernel& kernel, const std::vector<int>& body, int depth) {
  const std::string indent(size_t{2} * depth, ' ');
  for (const int id : body) {
    const Instruction& instruction = kernel.instructions[id];
    const auto& [dtype, lanes, pointer] = instruction.type;
    const Kind kind = instruction.kind;
    out << indent;
    if (kind != Kind::Store && kind != Kind::Prefetch) {
      out << '%' << id << ": " << dtype << (pointer ? "*" : "")
          << (lanes > 1 ? text('x', lanes) : "") << " = ";
    }
    out << (kind == Kind::Arith ? name_of(instruction.arith) : kKindNames[static_cast<int>(kind)])
        << registers(instruction.operands);
    if (kind == Kind::Constant) {
      out << ' ' << Literal{dtype, instruction.immediate};
    } else if (instruction.immediate != 0 || kind == Kind::Argument) {
      out << " #" << instruction.immediate;
    }
    out << '\n';
    print(out, kernel, instruction.body, depth + 1);
    if (!instruction.yields.empty())
      out << indent << "  yield" << registers(instruction.yields) << '\n';
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Kernel& kernel) {
  out << "kernel " << kernel.name << '\n';
  print(out, kernel, kernel.body, 1);
  return out;
}

}  // namespace wick::loops
