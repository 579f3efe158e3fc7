#include "ir/graph.h"
#include "support/error.h"

namespace wick {
namespace {

void print(std::ostream& out, const Node& node) {
  const OpSyntax& syntax = op_syntax()[static_cast<int>(node.op)];
  out << node.dtype << '[' << join(node.shape, ",")
      << "] = " << (node.op == Op::Arith ? name_of(node.arith) : syntax.name);
  if (node.combines()) out << ' ' << name_of(node.arith);
  if (node.op == Op::Constant) out << ' ' << Literal{node.dtype, node.immediate};
  if (syntax.has_immediate) out << ' ' << node.immediate;
  if (!syntax.flag.empty() && node.immediate != 0) out << ' ' << syntax.flag;
  for (const int operand : node.operands) out << " %" << operand;
  for (int i = 0; i < count(node.attributes); ++i) {
    out << ' ' << syntax.attributes[i] << "=[" << join(node.attributes[i], ",") << ']';
  }
  if (!node.origin.empty()) out << "  # " << node.origin;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  for (int id = 0; id < count(graph.nodes); ++id) {
    out << '%' << id << ": ";
    print(out, graph.nodes[id]);
    out << '\n';
  }
  for (const Output& output : graph.outputs) {
    out << (output.existing ? "overwrite " : "output ") << output.storage << " %" << output.node;
    if (!output.transposed.empty()) out << " transposed=[" << join(output.transposed, ",") << ']';
    out << '\n';
  }
  return out;
}

}  // namespace wick
