#include "cpu/kernels/generators.h"

#include "support/error.h"

namespace wick::kernels {
namespace {

// The more particular come first.
constexpr std::array kForNests = {plan_winograd, plan_depthwise, plan_contraction, plan_transposing,
                                  plan_fused_loops};
constexpr std::array kForRoutines = {plan_few_queries, plan_many_queries, plan_loop, plan_sort,
                                     plan_winograd_gradient};

}  // namespace

Launch plan_kernel(const Step& step, const Words& replay, const Machine& machine) {
  const auto ask = [&](const auto& generators, const auto& subject) {
    for (int number = 0; number < count(generators); ++number) {
      std::optional<Launch> launch = generators[number](subject, replay, machine);
      if (!launch) continue;
      // No two generators may share a key.
      launch->key.insert(launch->key.end(), {static_cast<int64_t>(step.index()), number});
      return std::move(*launch);
    }
    fail("no generator takes ", subject.name());
  };
  const auto* nest = std::get_if<Nest>(&step);
  return nest != nullptr ? ask(kForNests, *nest) : ask(kForRoutines, std::get<Routine>(step));
}

}  // namespace wick::kernels
