#include "xla/plan.h"

#include <map>

#include "xla/execution.h"

namespace wick::xla {

Plan::Plan(Accelerator& device, const Graph& graph, Precision precision, const StageLog& log)
    : accelerator(device) {
  Stages cut = cut_into_stages(graph);
  for (Stage& stage : cut.stages) {
    Step& step = steps.emplace_back(Step{.then = std::move(stage.then)});
    if (stage.graph.nodes.empty()) continue;
    Printed printed = print(stage.graph, precision);
    if (log) log("stablehlo", printed.module.text);
    step.launch = Launch{printed, accelerator.kernel_for(std::move(printed.module))};
  }
  cells = std::move(cut.cells);
  adopted = std::move(cut.adopted);
  declare_ports(graph);
  find_last_uses();
}

void Plan::declare_ports(const Graph& graph) {
  std::map<int, Port> ports;
  const auto declare = [&](int storage, Port::Role role, int first_write) {
    ports[storage] = {role, storage, storage, cells[storage].bytes(), 0, first_write};
  };
  const std::vector<bool> live = graph.live();
  for (int id = 0; id < count(graph.nodes); ++id) {
    if (const Node& node = graph.nodes[id]; live[id] && node.op == Op::Input)
      declare(static_cast<int>(node.immediate), Port::Role::Existing, kNoStep);
  }
  for (const Output& output : graph.outputs) {
    declare(output.storage, output.existing ? Port::Role::Existing : Port::Role::Fresh,
            count(steps) - 1);
  }
  for (const auto& [storage, port] : ports) interface_.ports.push_back(port);
  interface_.buffers = ports.empty() ? 1 : ports.rbegin()->first + 2;
  interface_.ports.push_back({Port::Role::Parameters, interface_.buffers - 1});
}

void Plan::find_last_uses() {
  std::vector<int> last_use(cells.size(), -1);
  for (int i = 0; i < count(steps); ++i) {
    const auto& [launch, then, expired] = steps[i];
    for (const int cell : launch ? joined(launch->reads, launch->writes) : std::vector<int>())
      last_use[cell] = i;
    if (!then) continue;
    for (const int cell : then->overwritten) last_use[cell] = i;
    for (const Binding& each :
         joined(joined(then->call.reads, then->call.writes), then->call.results))
      last_use[each.buffer] = i;
  }
  for (const Binding& each : adopted) last_use[each.buffer] = -1;
  for (int cell = interface_.buffers - 1; cell < count(cells); ++cell) {
    if (last_use[cell] >= 0) steps[last_use[cell]].expired.push_back(cell);
  }
}

Outcome Plan::run(Buffers& buffers, Context& context) const {
  return execute(*this, buffers, context.library);
}

}  // namespace wick::xla
