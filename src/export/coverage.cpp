#include "export/coverage.h"

#include <functional>
#include <numeric>
#include <span>

namespace wick::exporting {
namespace {

using Relation = Guard::Relation;
/// By size: the values that it may have, in ascending order.
using Region = std::vector<Words>;
/// Those of a program's guards that are not known to hold.
using Open = std::vector<const Guard*>;

enum class Truth : uint8_t { Never, Sometimes, Always };

Truth truth(bool holds) { return holds ? Truth::Always : Truth::Never; }

// Trying so many points is as quick as one more cut.
constexpr size_t kFewPoints = 256;
// And so is copying so many values.
constexpr int kValuesPerStep = 1 << 16;

class Search {
 public:
  Search(const Algebra& algebra, const Words& preferred, int64_t steps)
      : algebra_(algebra), preferred_(preferred), steps_(steps) {}

  /// Cuts the region by a guard that is undecided in it, until each piece has its answer.
  Coverage within(const Region& region, const std::vector<Open>& programs) {
    steps_ -= 1;
    for (const Words& values : region) steps_ -= count(values) / kValuesPerStep;
    if (steps_ < 0) return {};
    const Box box = box_around(region);
    std::map<Guard, Truth> truths;
    const std::vector<Open> possible = still_open(programs, [&](const Guard& guard) {
      const auto [known, is_new] = truths.try_emplace(guard);
      if (is_new) known->second = truth_of(guard, region, box);
      return known->second;
    });
    if (possible.empty()) return {false, nearest_in(region)};
    if (std::ranges::any_of(possible, &Open::empty)) return {true};
    const Guard& guard = **std::ranges::min_element(
        possible[0], {}, [&](const Guard* each) { return free_sizes(*each, region).size(); });
    if (free_sizes(guard, region).size() > 1 && is_covered_either_way(guard, region, possible))
      return {true};
    for (const Region& piece : cut(region, guard)) {
      if (Coverage coverage = within(piece, possible); !coverage.is_complete) return coverage;
    }
    return {true};
  }

 private:
  /// Of the programs that may yet serve, the guards that are undecided.
  static std::vector<Open> still_open(const std::vector<Open>& programs,
                                      const std::function<Truth(const Guard&)>& decide) {
    std::vector<Open> possible;
    for (const Open& guards : programs) {
      Open open;
      const bool may_serve = std::ranges::all_of(guards, [&](const Guard* guard) {
        const Truth truth = decide(*guard);
        if (truth == Truth::Sometimes) open.push_back(guard);
        return truth != Truth::Never;
      });
      if (may_serve) possible.push_back(std::move(open));
    }
    return possible;
  }

  /// Where programs lie on both sides of a curve, cuts would have to trace all of it.
  bool is_covered_either_way(const Guard& guard, const Region& region,
                             const std::vector<Open>& programs) {
    const Guard opposite = guard.opposite();
    return std::ranges::all_of(std::array{false, true}, [&](bool holds) {
      return within(region, still_open(programs,
                                       [&](const Guard& other) {
                                         return other == guard      ? truth(holds)
                                                : other == opposite ? truth(!holds)
                                                                    : Truth::Sometimes;
                                       }))
          .is_complete;
    });
  }

  static Box box_around(const Region& region) {
    Box box;
    for (const Words& values : region) {
      int64_t step = 0;
      for (size_t i = 1; i < values.size() && step != 1; ++i)
        step = std::gcd(step, values[i] - values[0]);
      box.push_back({values.front(), values.back(), step});
    }
    return box;
  }

  /// Those on which the guard depends, and which have several values in the region.
  std::vector<int> free_sizes(const Guard& guard, const Region& region) const {
    std::vector<int> sizes;
    std::ranges::copy_if(algebra_.sizes_in(guard.polynomial), std::back_inserter(sizes),
                         [&](int size) { return region[size].size() > 1; });
    return sizes;
  }

  bool holds_at(const Guard& guard, const Words& point) const {
    return guard.holds_for(algebra_.value(guard.polynomial, point));
  }

  /// `Sometimes` means that the bounds do not tell.
  Truth truth_by_bounds(const Guard& guard, const Box& box) const {
    const auto [lowest, highest] = algebra_.bounds(guard.polynomial, box);
    if (highest < 0 || lowest > 0 || lowest == highest)
      return truth(guard.holds_for((lowest > 0) - (highest < 0)));
    return lowest == 0 && guard.relation == Relation::NotNegative ? Truth::Always
                                                                  : Truth::Sometimes;
  }

  /// Whether the guard has that truth for all these values of the one size on which it depends.
  /// Bounds are mostly loose only for the smallest.
  bool is_uniform(const Guard& guard, bool holds, int size, std::span<const int64_t> values,
                  Box box, Words point) const {
    box[size] = {values.front(), values.back(), box[size].step};
    if (values.size() <= kFewPoints) {
      return std::ranges::all_of(values, [&](int64_t value) {
        point[size] = value;
        return holds_at(guard, point) == holds;
      });
    }
    if (const Truth known = truth_by_bounds(guard, box); known != Truth::Sometimes)
      return known == truth(holds);
    const size_t half = values.size() / 2;
    return is_uniform(guard, holds, size, values.first(half), box, point) &&
           is_uniform(guard, holds, size, values.subspan(half), box, point);
  }

  /// `Sometimes` may also mean that it is not known.
  Truth truth_of(const Guard& guard, const Region& region, const Box& box) const {
    if (const Truth known = truth_by_bounds(guard, box); known != Truth::Sometimes) return known;

    const std::vector<int> sizes = free_sizes(guard, region);
    Words point = nearest_in(region);
    const bool holds = holds_at(guard, point);
    if (sizes.size() == 1) {
      return is_uniform(guard, holds, sizes[0], region[sizes[0]], box, point) ? truth(holds)
                                                                              : Truth::Sometimes;
    }
    size_t points = 1;
    for (const int size : sizes) {
      points *= region[size].size();
      if (points > kFewPoints) return Truth::Sometimes;
    }
    for (size_t number = 0; number < points; ++number) {
      for (size_t rest = number; const int size : sizes) {
        point[size] = region[size][rest % region[size].size()];
        rest /= region[size].size();
      }
      if (holds_at(guard, point) != holds) return Truth::Sometimes;
    }
    return truth(holds);
  }

  std::array<Region, 2> cut(const Region& region, const Guard& guard) const {
    const std::vector<int> sizes = free_sizes(guard, region);
    // Guards compare products, so the ratio of its ends says how much a size matters.
    const int size = *std::ranges::max_element(sizes, {}, [&](int each) {
      return static_cast<double>(region[each].back()) /
             static_cast<double>(std::max<int64_t>(region[each].front(), 1));
    });
    std::array<Region, 2> pieces = {region, region};
    for (Region& piece : pieces) piece[size].clear();
    Words point = nearest_in(region);
    const int64_t nearest = point[size];
    const int64_t middle = region[size][region[size].size() / 2];
    const auto side_of = [&](int64_t value) {
      point[size] = value;
      return sizes.size() == 1 ? holds_at(guard, point) : value < middle;
    };
    const bool preferred_side = side_of(nearest);
    for (const int64_t value : region[size])
      pieces[side_of(value) != preferred_side][size].push_back(value);
    return pieces;
  }

  Words nearest_in(const Region& region) const {
    Words point;
    for (const Words& values : region) {
      const auto found = std::ranges::lower_bound(values, preferred_[point.size()]);
      point.push_back(found != values.end() ? *found : values.back());
    }
    return point;
  }

  const Algebra& algebra_;
  const Words& preferred_;
  int64_t steps_;
};

}  // namespace

Coverage find_gap(const Algebra& algebra, const std::vector<Guards>& programs,
                  const Words& preferred, int64_t most_steps) {
  std::vector<Open> open;
  std::set<int> sizes;
  for (const Guards& guards : programs) {
    Open& own = open.emplace_back();
    for (const Guard& guard : guards) {
      own.push_back(&guard);
      sizes.merge(algebra.sizes_in(guard.polynomial));
    }
  }
  Region region;
  for (auto [lowest, highest, step] : algebra.box()) {
    if (!sizes.contains(count(region)))
      lowest = highest = std::clamp(preferred[region.size()], lowest, highest);
    Words& values = region.emplace_back(highest - lowest + 1);
    std::iota(values.begin(), values.end(), lowest);
  }
  return Search(algebra, preferred, most_steps).within(region, open);
}

}  // namespace wick::exporting
