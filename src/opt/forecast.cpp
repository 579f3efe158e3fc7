#include "opt/forecast.h"

#include <iomanip>
#include <map>

#include "cpu/plan/groups.h"
#include "cpu/plan/planner.h"
#include "runtime/jobs.h"
#include "support/error.h"

namespace wick {
namespace {

constexpr int kMostListed = 10;

/// Steps of one name and size.
struct Kind {
  std::string_view name;
  const KernelCall* example = nullptr;
  int steps = 0;
  /// The threads' cycles that they leave unused, unless other steps run beside them.
  double idle = 0;
};

/// The text of a graph keeps no operators to name a kernel after.
std::string_view name_of(const Step& step) {
  if (std::holds_alternative<Group>(step)) return "group";
  const auto* nest = std::get_if<Nest>(&step);
  if (nest == nullptr) return traits_of(std::get<Routine>(step).op).name;
  return nest->contraction ? traits_of(nest->contraction->op).name : "loops";
}

std::vector<Kind> least_parallel(const Schedule& schedule, const Image& image, int threads) {
  std::map<std::pair<std::string_view, Words>, Kind> kinds;
  auto step = schedule.steps.begin();
  for (const Phase& phase : image.phases) {
    for (const auto& call : phase.kernels) {
      step = std::find_if(step, schedule.steps.end(), is_kernel);
      const std::string_view name = name_of(*step++);
      Kind& kind = kinds[{name, call->extents}];
      kind = {name, call.get(), kind.steps + 1,
              kind.idle + call->longest_share * threads - call->cycles};
    }
  }
  std::vector<Kind> list;
  for (const auto& [key, kind] : kinds) {
    if (kind.idle >= 1) list.push_back(kind);
  }
  std::ranges::stable_sort(list, std::greater<>(), &Kind::idle);
  list.resize(std::min(count(list), kMostListed));
  return list;
}

}  // namespace

void print_forecast(const Graph& graph, const kernels::Machine& machine, std::ostream& out) {
  const int threads = machine.threads;
  Schedule schedule = make_schedule(graph);
  form_groups(schedule, machine.target);
  KernelCache kernels(machine.target.processor, KeepKernels::InMemory);
  const Backend::Planned planned = Planner(schedule, machine.target, kernels).plan({}, threads);
  const Image& image = dynamic_cast<const Plan&>(*planned.executable).image;
  const Forecast total = forecast(image, threads);
  out << std::fixed << std::setprecision(0) << "threads: " << threads
      << "\nkernels: " << total.kernels << "\nbarriers: " << total.barriers
      << "\nwork: " << total.work << " cycles\ncritical path: " << total.critical_path
      << " cycles\ntime: " << total.time
      << " cycles\nefficiency: " << 100 * total.efficiency(threads) << "%\n";
  const std::vector<Kind> kinds = least_parallel(schedule, image, threads);
  if (!kinds.empty()) out << "\nidle  steps  threads   tasks      cycles  kernel\n";
  for (const auto& [name, call, steps, idle] : kinds) {
    out << std::setw(3) << 100 * idle / (total.time * threads) << '%' << std::setw(7) << steps
        << std::setw(9) << call->threads << std::setw(8) << call->tasks << std::setw(12)
        << call->cycles << "  " << name << " [" << join(call->extents, ",") << "]\n";
  }
}

}  // namespace wick
