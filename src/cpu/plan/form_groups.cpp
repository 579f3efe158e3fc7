// Each nest is tried as the end of a group, with several numbers of bands. One band is followed
// backwards, which prices every possible start. The best set of groups then comes from one sweep.

#include <algorithm>
#include <set>
#include <utility>

#include "cpu/kernels/generators.h"
#include "cpu/kernels/space.h"
#include "cpu/model/tiles.h"
#include "cpu/plan/dependencies.h"
#include "cpu/plan/groups.h"
#include "cpu/schedule/bands.h"

namespace wick {
namespace {

// Bounds the search.
constexpr int kMostMembers = 40;
// To start a kernel.
constexpr double kPieceCycles = 600;
// Of the tile at the end of a part, on average.
constexpr double kSpareRows = 3;
// For each thread, to wait for the others between two steps.
constexpr double kMeetingCycles = 1500;
// The model is rough, and a group's edges may need kernels of their own.
constexpr double kLeastGain = 0.015;
// Where a nest would be computed so many times over, longer groups are not tried.
constexpr double kMostRepetition = 2;
// Each band would transform the weights anew, which takes as long as reading them so many times.
constexpr double kReadsPerTransform = 8;

/// A nest that could be a member, at the sizes of this compile.
struct Candidate {
  Nest nest;
  std::vector<Use> uses;
  double cycles = 0;
  /// What each part adds to those.
  double piece_cycles = kPieceCycles;
  /// By use: the bytes that it touches.
  std::vector<double> bytes;
  double all_bytes = 0;
};

struct Choice {
  int first = 0;
  int64_t band_elements = 0;
  /// With all the groups before it.
  double gain = 0;
};

class Grouper {
 public:
  Grouper(Schedule& schedule, const Target& target)
      : schedule_(schedule),
        target_(target),
        lifetimes_(Dependencies(schedule).lifetimes),
        candidates_(schedule.steps.size()) {}

  void run() {
    // By the number of steps that it covers.
    best_.resize(schedule_.steps.size() + 1);
    for (int last = 0; last < count(schedule_.steps); ++last) {
      best_[last + 1] = {last, 0, best_[last].gain};
      if (is_member(last) && (target_.overrides.bands || reads_far_temporary(last)))
        try_ending_at(last);
    }
    std::vector<Step> steps;
    int fallible = schedule_.last_fallible;
    for (int end = count(schedule_.steps); end > 0; end = best_[end].first) {
      const auto [first, band_elements, gain] = best_[end];
      if (end <= schedule_.last_fallible) fallible -= end - first - 1;
      if (first + 1 == end) {
        steps.push_back(std::move(schedule_.steps[first]));
        continue;
      }
      Group group{{}, band_elements};
      for (int position = first; position < end; ++position)
        group.members.push_back(std::get<Nest>(std::move(schedule_.steps[position])));
      steps.emplace_back(std::move(group));
    }
    std::ranges::reverse(steps);
    schedule_.steps = std::move(steps);
    schedule_.last_fallible = fallible;
  }

 private:
  bool is_member(int position) const {
    const auto* nest = std::get_if<Nest>(&schedule_.steps[position]);
    return nest != nullptr && count(nest->accesses) <= kMostMemberAccesses &&
           !(nest->contraction && nest->contraction->op == Op::RaggedMatmul) &&
           std::ranges::none_of(nest->terms, &Term::scatters);
  }

  bool is_temporary(int buffer) const {
    return schedule_.buffers[buffer].kind == Buffer::Kind::Computed &&
           schedule_.buffers[buffer].storage < 0;
  }

  double size_in_bytes(int buffer) const {
    return kernels::estimate(schedule_.buffers[buffer].elements) *
           size_of(schedule_.buffers[buffer].dtype);
  }

  bool reads_far_temporary(int position) const {
    return std::ranges::any_of(uses_of(schedule_.steps[position]), [&](const Use& use) {
      return !use.writes && is_temporary(use.buffer) &&
             8 * size_in_bytes(use.buffer) > static_cast<double>(target_.l2_bytes * target_.cores);
    });
  }

  const Candidate& candidate(int position) {
    std::optional<Candidate>& known = candidates_[position];
    if (known) return *known;
    const Step step = at_extents(std::get<Nest>(schedule_.steps[position]), &Extent::hint);
    Candidate made{std::get<Nest>(step), uses_of(step),
                   kernels::plan_kernel(step, {}, {target_}).cycles};
    const Box whole = Box::whole(made.nest);
    if (const auto& sum = made.nest.contraction) {
      const int64_t results = sum->op == Op::Winograd ? sum->tiling.results() : 1;
      made.piece_cycles += made.cycles * kSpareRows *
                           static_cast<double>(results * whole.lengths.back()) /
                           static_cast<double>(whole.volume());
    }
    for (const Use& use : made.uses) {
      double bytes = size_in_bytes(use.buffer);
      if (use.access >= 0) {
        const int64_t elements =
            std::min(reach_of(made.nest, use.access, whole).length(), whole.volume());
        bytes = static_cast<double>(elements * size_of(schedule_.buffers[use.buffer].dtype));
      }
      made.all_bytes += made.bytes.emplace_back(bytes);
    }
    return known.emplace(std::move(made));
  }

  void try_ending_at(int last) {
    const Candidate& end = candidate(last);
    if (const auto forced = target_.overrides.bands)
      return follow(last, Bands(end.nest, *forced, 1));
    for (int64_t wanted = target_.cores, before = 0;; wanted *= 2) {
      const Bands bands(end.nest, wanted, target_.cores);
      if (bands.size() < wanted / 2 || end.cycles < kPieceCycles * static_cast<double>(wanted))
        return;
      if (std::exchange(before, bands.size()) != bands.size()) follow(last, bands);
    }
  }

  /// What the members of a group come to, from its last one on.
  struct Tally {
    double alone = 0;     // Their cycles in no group, apart from the traffic below.
    double together = 0;  // The same in bands.
    /// The cycles of the traffic that the group would keep inside.
    double saved = 0;
    double inner_bytes = 0;
    /// What each band reads whole, and the same with the work of preparing it.
    double shared_bytes = 0;
    double shared_reads = 0;
    double busiest_bytes = 0;  // Of any member's part of a band.
  };

  void follow(int last, const Bands& bands) {
    const Box band = bands[bands.size() / 2];
    const auto share_of = [&](const Nest& nest, const Box& box) {
      return static_cast<double>(box.volume()) / static_cast<double>(Box::whole(nest).volume());
    };
    const double band_share = share_of(candidate(last).nest, band);
    Needs needs;
    Tally tally;
    std::set<int> inner;
    // By buffer: the bytes that members have read of it, and the cycles that those take alone.
    std::map<int, std::pair<double, double>> traffic;
    int first_needed = last;
    for (int first = last; first >= 0 && last - first < kMostMembers; --first) {
      if (first < last && !can_precede(first, last)) return;
      const Candidate& member = candidate(first);
      const std::optional<Box> box = first == last ? band : needs.part_of(member.nest);
      const double share = box ? share_of(member.nest, *box) : 0;
      const double repetition = std::max(share / band_share, 1.0);
      const bool is_forced = target_.overrides.bands.has_value();
      if (!is_forced && (repetition - kMostRepetition) * member.cycles > tally.alone) return;
      if (box) needs.add(member.nest, *box);
      tally.alone += member.cycles + kMeetingCycles * target_.cores;
      tally.together += member.cycles * repetition + (box ? member.piece_cycles / band_share : 0);
      tally.busiest_bytes = std::max(tally.busiest_bytes, member.all_bytes * share);
      add_shared_reads(member, tally);
      // A step's bytes and its neighbour's pass between the writing of a value and its reading.
      const double alone = kernels::cycles_per_byte(2 * member.all_bytes / target_.cores, target_);
      for (int i = 0; i < count(member.uses); ++i) {
        const int buffer = member.uses[i].buffer;
        traffic[buffer].first += member.bytes[i] * repetition;
        traffic[buffer].second += member.bytes[i] * alone;
        if (first < last && member.uses[i].writes) inner.insert(buffer);
      }
      tally.inner_bytes = tally.saved = 0;
      for (const int buffer : inner) {
        tally.inner_bytes += traffic[buffer].first;
        tally.saved += traffic[buffer].second;
        first_needed = std::min(first_needed, lifetimes_[buffer].first);
      }
      if (first == last || first_needed < first) continue;
      const double gain =
          is_forced ? (last - first) * (last - first) : gain_of(tally, bands.size());
      if (gain > 0 && best_[first].gain + gain > best_[last + 1].gain) {
        best_[last + 1] = {first, ceil_div(Box::whole(candidate(last).nest).volume(), bands.size()),
                           best_[first].gain + gain};
      }
    }
  }

  /// Whether nothing after `last` needs what the step writes, and `last` leaves alone what it
  /// reads.
  bool can_precede(int position, int last) {
    if (!is_member(position)) return false;
    const std::vector<Use>& end = candidate(last).uses;
    return std::ranges::all_of(uses_of(schedule_.steps[position]), [&](const Use& use) {
      const auto overwrites = [&](const Use& own) {
        return own.writes && own.buffer == use.buffer;
      };
      return std::ranges::none_of(end, overwrites) &&
             (!use.writes || (is_temporary(use.buffer) && lifetimes_[use.buffer].last <= last));
    });
  }

  static void add_shared_reads(const Candidate& member, Tally& tally) {
    const std::optional<Contraction>& sum = member.nest.contraction;
    if (!sum) return;
    const Words strides = hints_of(member.nest.accesses[Contraction::kRight].view.strides);
    // Each image may have a right operand of its own.
    if (strides[0] != 0) return;
    const double bytes = member.bytes[Contraction::kRight];
    tally.shared_bytes += bytes;
    tally.shared_reads +=
        bytes * (sum->transforms_weights || sum->panel_width == 0 ? kReadsPerTransform : 1);
  }

  double gain_of(const Tally& tally, int64_t bands) const {
    const int64_t cores = target_.cores;
    const double unevenness =
        static_cast<double>(round_up(bands, cores)) / static_cast<double>(bands);
    const double cost =
        tally.together +
        tally.inner_bytes * kernels::cycles_per_byte(tally.busiest_bytes, target_) +
        tally.shared_reads * static_cast<double>(std::max<int64_t>(bands - cores, 0)) *
            kernels::cycles_per_byte(tally.busiest_bytes + tally.shared_bytes, target_);
    return (tally.alone + tally.saved) * (1 - kLeastGain) - cost * unevenness;
  }

  Schedule& schedule_;
  const Target& target_;
  const std::vector<Lifetime> lifetimes_;
  std::vector<std::optional<Candidate>> candidates_;  // By step.
  std::vector<Choice> best_;
};

}  // namespace

void form_groups(Schedule& schedule, const Target& target) {
  if (target.overrides.bands != 0) Grouper(schedule, target).run();
}

}  // namespace wick
