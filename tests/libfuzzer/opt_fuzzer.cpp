// Feeds text to the parser, and whatever it accepts to the printer and the passes.

#include <cstdint>

#include "cpu/passes/pipeline.h"
#include "support/error.h"

namespace wick {
namespace {

// A pass may refuse a graph with an Error. It may not crash, or give an invalid one.
void try_passes(Graph graph, const std::vector<Pass>& passes) {
  for (const Pass& pass : passes) {
    try {
      graph = pass.run(graph);
    } catch (const Error&) {
      return;
    }
    verify(graph);
  }
}

void try_text(std::string_view source) {
  Graph graph;
  try {
    graph = parse_graph(source);
  } catch (const Error& error) {
    if (!std::string_view(error.what()).starts_with("wick: line ")) throw;
    return;
  }
  const std::string printed = text(graph);
  if (text(parse_graph(printed)) != printed) fail("this does not read back:\n", printed);

  // Otherwise most mutations would hit nodes that the passes drop unseen.
  if (!graph.nodes.empty() && graph.outputs.empty())
    graph.outputs.push_back({1000, count(graph.nodes) - 1});
  static const std::vector<Pass> passes = pipeline(target_named("avx2"));
  try_passes(graph, passes);
  for (const Pass& pass : passes) try_passes(graph, {pass});
}

}  // namespace
}  // namespace wick

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  wick::try_text({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
