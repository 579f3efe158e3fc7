#include "runtime/layout.h"

#include "runtime/jobs.h"

namespace wick {

void lay_out(Image& image, const std::vector<Lifetime>& lifetimes, std::vector<int> conflicts,
             int threads) {
  const ArenaPlan arena = plan_arena(lifetimes);
  for (auto& [buffer, lender, offset] : image.temporaries) {
    lender = arena.lenders[buffer];
    offset = arena.offsets[buffer];
  }
  image.arena_bytes = arena.bytes;
  if (threads == 1) return;

  const std::vector<int> last_uses = last_uses_of_places(lifetimes, arena);
  for (int id = 0; id < count(lifetimes); ++id) {
    if (const int first = lifetimes[id].first; first >= 0)
      conflicts[first] = std::max(conflicts[first], last_uses[id]);
  }
  for (int first = 0; Phase & phase : image.phases) {
    const std::span after = std::span(conflicts).subspan(first, phase.kernels.size());
    for (int& step : after) step = std::max(step + 1 - first, 0);
    plan_jobs(phase, after, threads);
    first += count(after) + 1;
  }
}

}  // namespace wick
