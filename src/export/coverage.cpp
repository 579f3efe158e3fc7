#include "export/coverage.h"

#include <numeric>

namespace wick::exporting {
namespace {

using Relation = Guard::Relation;
/// By size: the values that it may have, in ascending order.
using Region = std::vector<Words>;
/// Those of a program's guards that are not known to hold.
using Open = std::vector<const Guard*>;

enum class Truth : uint8_t { Never, Sometimes, Always };

// Trying so many points is as quick as one more cut.
constexpr size_t kFewPoints = 256;

class Search {
 public:
  Search(const Algebra& algebra, const Words& preferred, int64_t steps)
      : algebra_(algebra), preferred_(preferred), steps_(steps) {}

  /// Cuts the region by a guard that is undecided in it, until each piece has its answer.
  Coverage within(const Region& region, const std::vector<Open>& programs) {
    if (--steps_ < 0) return {};
    std::vector<Open> possible;
    for (const Open& guards : programs) {
      std::optional<Open> open = undecided(guards, region);
      if (open && open->empty()) return {true};
      if (open) possible.push_back(std::move(*open));
    }
    if (possible.empty()) return {false, nearest_in(region)};
    for (const Region& piece : cut(region, *possible[0][0])) {
      if (Coverage coverage = within(piece, possible); !coverage.is_complete) return coverage;
    }
    return {true};
  }

 private:
  /// Nothing if one of them never holds.
  std::optional<Open> undecided(const Open& guards, const Region& region) const {
    Open open;
    for (const Guard* guard : guards) {
      const Truth truth = truth_of(*guard, region);
      if (truth == Truth::Never) return std::nullopt;
      if (truth == Truth::Sometimes) open.push_back(guard);
    }
    return open;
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

  /// `Sometimes` may also mean that it is not known.
  Truth truth_of(const Guard& guard, const Region& region) const {
    Box box;
    for (const Words& values : region) box.push_back({values.front(), values.back()});
    const auto [lowest, highest] = algebra_.bounds(guard.polynomial, box);
    const auto truth = [](bool holds) { return holds ? Truth::Always : Truth::Never; };
    if (highest < 0 || lowest > 0 || lowest == highest)
      return truth(guard.holds_for((lowest > 0) - (highest < 0)));
    if (lowest == 0 && guard.relation == Relation::NotNegative) return Truth::Always;

    const std::vector<int> sizes = free_sizes(guard, region);
    size_t points = 1;
    for (const int size : sizes) {
      points *= region[size].size();
      if (sizes.size() > 1 && points > kFewPoints) return Truth::Sometimes;
    }
    Words point = nearest_in(region);
    const bool holds = holds_at(guard, point);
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
  for (auto [lowest, highest] : algebra.box()) {
    if (!sizes.contains(count(region)))
      lowest = highest = std::clamp(preferred[region.size()], lowest, highest);
    Words& values = region.emplace_back(highest - lowest + 1);
    std::iota(values.begin(), values.end(), lowest);
  }
  return Search(algebra, preferred, most_steps).within(region, open);
}

}  // namespace wick::exporting
