#include "exported.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "export/export.h"
#include "support/error.h"

namespace wick {
namespace {

exporting::Source source_of(Graph graph, const DeviceTrace& trace) {
  exporting::Source source;
  for (int number = 0; number < count(trace.slots()); ++number) {
    Storage& storage = trace.storage(number);
    source.weights.push_back(storage.has_memory()
                                 ? exporting::Weight{storage.memory(), storage.bytes()}
                                 : exporting::Weight{});
  }
  exporting::Lowered lowered;
  for (const Output& output : std::exchange(graph.outputs, {})) {
    const Node& node = graph.nodes[output.node];
    // A file does not show its state, so what overwrites an input is an output as well.
    if (output.existing) {
      source.weights[output.storage].is_written = true;
      graph.outputs.push_back(output);
    }
    graph.outputs.push_back({exporting::kFirstOutput + count(source.model.outputs), output.node});
    format::OutputT& port = *source.model.outputs.emplace_back(std::make_unique<format::OutputT>());
    port.name = "output";
    port.dtype = static_cast<uint8_t>(node.dtype);
    port.example = {numel(node.shape).hint()};
    lowered.output_shapes.push_back({port.example[0]});
  }
  for (const int64_t bits : trace.parameters()) lowered.scalars.push_back({bits});
  lowered.graph = std::move(graph);
  source.families.push_back({.lower = [lowered](const Shape&) { return lowered; }});
  return source;
}

}  // namespace

bool runs_exported(const Graph& graph) {
  const auto is_foreign = [](const Node& node) {
    return node.op == Op::Library || std::ranges::any_of(node.shape, [](const Extent& each) {
             return each.identity()[0] >= 0;
           });
  };
  return std::getenv("WICK_RUN") != nullptr && std::ranges::none_of(graph.nodes, is_foreign);
}

std::optional<std::vector<npy::Array>> run_exported(Graph graph, const DeviceTrace& trace,
                                                    Team& team) {
  const exporting::Source source = source_of(std::move(graph), trace);
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / text("wick-exported-", getpid());
  std::filesystem::create_directory(folder);
  const std::shared_ptr<void> removal(nullptr, [&](void*) { std::filesystem::remove_all(folder); });
  const char* isa = std::getenv("WICK_RUN_ISA");
  exporting::export_model(
      source,
      {exporting::variants_named({isa != nullptr ? isa : "sse2"}, host_target(), false, false),
       host_target().processor},
      folder / "model.wick", team);

  std::vector<std::filesystem::path> results;
  while (results.size() < source.model.outputs.size())
    results.push_back(folder / text(results.size(), ".npy"));
  const std::string command = text(std::getenv("WICK_RUN"), " --threads 3 ", folder / "model.wick",
                                   " -o ", join(results, " "), " 2>", folder / "errors");
  if (std::system(command.c_str()) != 0) {  // NOLINT(cert-env33-c): the variable is a command.
    const std::string errors = text(std::ifstream(folder / "errors").rdbuf());
    if (errors.find("out of range") == std::string::npos) fail("wick-run has failed: ", errors);
    return std::nullopt;
  }
  std::vector<npy::Array> arrays(results.size());
  std::ranges::transform(results, arrays.begin(),
                         [](const auto& path) { return npy::read(path, ""); });
  return arrays;
}

}  // namespace wick
