#include "ir/graph.h"
#include "support/error.h"

namespace wick {
namespace {

void print(std::ostream& out, const Node& node) {
  const OpTraits& traits = traits_of(node.op);
  out << node.dtype << '[' << join(node.shape, ",")
      << "] = " << (node.op == Op::Arith ? name_of(node.arith) : traits.name);
  if (node.combines()) out << ' ' << name_of(node.arith);
  if (node.op == Op::Constant) out << ' ' << Literal{node.dtype, node.immediate};
  if (traits.has(OpTraits::kNumbered)) out << ' ' << node.immediate;
  for (int bit = 0; bit < count(traits.keywords); ++bit) {
    if (!traits.keywords[bit].empty() && (node.immediate >> bit & 1) != 0)
      out << ' ' << traits.keywords[bit];
  }
  for (const int operand : node.operands) out << " %" << operand;
  for (int i = 0; i < count(node.attributes); ++i) {
    out << ' ' << traits.attributes()[i] << "=[" << join(node.attributes[i], ",") << ']';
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
