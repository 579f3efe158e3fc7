#include "export/samples.h"

#include <cmath>
#include <numeric>
#include <random>

#include "ir/view.h"
#include "loader/failure.h"
#include "loader/numbers.h"
#include "support/error.h"

namespace wick::exporting {
namespace {

// Each has a few programs for each instruction set.
constexpr int kMostFamilies = 243;
// A wrong formula would have to agree with the right one at all of them.
constexpr int kRandomSamples = 6;
// Random sizes stay this far above the lowest, or as far as twice the example.
constexpr int64_t kRandomReach = 200;
// To meet the conditions, such as that a size be a multiple of 32.
constexpr int kMostTries = 20000;
constexpr int64_t kDenseProbes = 4200;
constexpr int kRandomProbes = 500;

bool contains(const Box& box, const Words& sizes) {
  return std::ranges::equal(box, sizes, [](const Range& range, int64_t size) {
    return range.lowest <= size && size <= range.highest;
  });
}

/// Sizes at which a formula may do what it did at no sample: each of the first few thousand values
/// and the last, sizes that are equal, and seeded others from all over the box.
std::vector<Words> probes_in(const Box& box, const Words& start, std::mt19937_64& random) {
  std::vector<Words> probes;
  const auto along = [&](const Range& range, const auto& place) {
    for (int64_t value = range.lowest; value < range.highest;
         value += value < kDenseProbes ? 1 : value / 64)
      place(probes.emplace_back(start), value);
    place(probes.emplace_back(start), range.highest);
  };
  for (int size = 0; size < count(box); ++size) {
    along(box[size], [&](Words& sizes, int64_t value) { sizes[size] = value; });
    for (int other = 0; other < size; ++other)
      along(box[size], [&](Words& sizes, int64_t value) { sizes[size] = sizes[other] = value; });
  }
  for (int i = 0; i < kRandomProbes; ++i) {
    for (Words& sizes = probes.emplace_back(); const auto [lowest, highest, step] : box)
      sizes.push_back(lowest + static_cast<int64_t>(random() % (highest - lowest + 1)));
  }
  return probes;
}

/// The candidates that the samples do not tell apart: one is constant, or a linear function of
/// another. A number that follows the one might then be matched with the other.
class Likenesses {
 public:
  Likenesses(const std::vector<format::Number>& formulas, const Words& candidates,
             const std::vector<Words>& samples)
      : formulas_(formulas) {
    for (const Words& sizes : samples) values_.emplace_back(formulas, sizes);
    std::map<Words, int64_t> firsts;
    for (const int64_t candidate : candidates) {
      Words rises;
      int64_t common = 0;
      for (const loader::Numbers& numbers : values_)
        common = std::gcd(common, rises.emplace_back(numbers[candidate] - values_[0][candidate]));
      if (common == 0) {
        constants_.push_back(candidate);
        continue;
      }
      const auto moved = std::ranges::find_if(rises, std::identity());
      common *= *moved < 0 ? -1 : 1;
      for (int64_t& rise : rises) rise /= common;
      if (const auto [first, is_new] = firsts.try_emplace(rises, candidate); !is_new)
        pairs_.push_back({first->second, candidate, moved - rises.begin()});
    }
  }

  bool break_at(const Words& sizes) const try {
    const loader::Numbers numbers(formulas_, sizes);
    const auto rise = [&](const loader::Numbers& at, int64_t formula) {
      return static_cast<__int128>(at[formula]) - values_[0][formula];
    };
    return std::ranges::any_of(constants_,
                               [&](int64_t each) { return rise(numbers, each) != 0; }) ||
           std::ranges::any_of(pairs_, [&](const std::array<int64_t, 3>& pair) {
             const auto [a, b, sample] = pair;
             return rise(numbers, a) * rise(values_[sample], b) !=
                    rise(numbers, b) * rise(values_[sample], a);
           });
  } catch (const loader::Failure&) {
    return false;  // The loader refuses sizes that overflow, too.
  }

 private:
  const std::vector<format::Number>& formulas_;
  std::vector<loader::Numbers> values_;  // By sample.
  Words constants_;
  /// With a sample at which both have moved.
  std::vector<std::array<int64_t, 3>> pairs_;
};

}  // namespace

std::vector<Box> family_boxes(const Source& source) {
  std::vector<Box> boxes = {{}};
  for (const auto& size : source.model.sizes) {
    std::vector<Box> longer;
    for (const Range range : {Range{2, size->highest}, {1, 1}, {0, 0}}) {
      const Range own{std::max(range.lowest, size->lowest), std::min(range.highest, size->highest)};
      if (own.lowest > own.highest) continue;
      for (const Box& box : boxes) longer.push_back(joined(box, {own}));
    }
    boxes = std::move(longer);
    if (count(boxes) > kMostFamilies) {
      fail("the dynamic sizes can be 0, 1 or more in over ", kMostFamilies,
           " ways, and each needs programs of its own. Give some a `min`, or share a `Dim`.");
    }
  }
  std::stable_partition(boxes.begin(), boxes.end(),
                        [&](const Box& box) { return contains(box, source.example()); });
  return boxes;
}

std::vector<Words> sample_sizes(const Source& source, const Box& box,
                                const std::vector<format::Number>& formulas,
                                const Words& candidates) {
  const Words example = source.example();
  std::vector<Words> samples;
  const auto take = [&](const Words& sizes) {
    if (!contains(box, sizes) || !source.allows(sizes)) return false;
    if (std::ranges::count(samples, sizes) == 0) samples.push_back(sizes);
    return true;
  };
  std::mt19937_64 random;  // NOLINT(cert-msc*): a file must come out the same each time.
  const auto draw = [&] {
    Words sizes;
    for (const auto [lowest, highest, step] : box) {
      const int64_t reach = std::max(kRandomReach, 2 * example[sizes.size()]);
      sizes.push_back(lowest +
                      static_cast<int64_t>(random() % (std::min(highest - lowest, reach) + 1)));
    }
    return sizes;
  };
  take(example);
  for (int tries = 0, found = 0; tries < kMostTries && found < kRandomSamples; ++tries)
    found += take(draw());
  if (samples.empty()) return samples;
  // A `min` or a `max` in a formula may show only here. The very ends are often special cases.
  for (int size = 0; size < count(box); ++size) {
    const auto [lowest, highest, step] = box[size];
    for (const auto& [start, direction] :
         {std::pair{lowest, 1}, {lowest + 1, 1}, {highest - 1, -1}}) {
      Words sizes = samples[random() % samples.size()];
      sizes[size] = start;
      for (int tries = 0; tries < kMostTries && contains(box, sizes) && !take(sizes); ++tries)
        sizes[size] += direction;
    }
  }
  std::optional<Likenesses> likenesses(std::in_place, formulas, candidates, samples);
  for (const Words& sizes : probes_in(box, samples[0], random)) {
    if (contains(box, sizes) && likenesses->break_at(sizes) && take(sizes))
      likenesses.emplace(formulas, candidates, samples);
  }
  return samples;
}

}  // namespace wick::exporting
