#include "export/samples.h"

#include <cmath>
#include <random>

#include "ir/view.h"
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

bool contains(const Box& box, const Words& sizes) {
  return std::ranges::equal(box, sizes, [](const Range& range, int64_t size) {
    return range.lowest <= size && size <= range.highest;
  });
}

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

std::vector<Words> sample_sizes(const Source& source, const Box& box) {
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
    for (const auto [lowest, highest] : box) {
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
    const auto [lowest, highest] = box[size];
    for (const auto& [start, step] : {std::pair{lowest, 1}, {lowest + 1, 1}, {highest - 1, -1}}) {
      Words sizes = samples[random() % samples.size()];
      sizes[size] = start;
      for (int tries = 0; tries < kMostTries && contains(box, sizes) && !take(sizes); ++tries)
        sizes[size] += step;
    }
  }
  return samples;
}

}  // namespace wick::exporting
