#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/memory.h"

namespace wick {
namespace {

// Smaller outputs would save too little to be worth a search in each new plan.
constexpr int64_t kSmallestLender = int64_t{64} << 10;
// Keeps planning linear.
constexpr int kMostLendersAsked = 32;

/// The outputs whose memory is not in use.
class Lenders {
 public:
  explicit Lenders(const std::vector<Lifetime>& lifetimes) : lifetimes_(lifetimes) {
    for (int id = 0; id < count(lifetimes); ++id) {
      if (lifetimes[id].is_output && lifetimes[id].bytes >= kSmallestLender) give(id);
    }
  }

  /// The first to be written after step `last` that these bytes fill more than half of, or -1.
  int take(int64_t bytes, int last) {
    auto lender = idle_.lower_bound({last + 1, 0});
    for (int asked = 0; lender != idle_.end() && asked < kMostLendersAsked; ++lender, ++asked) {
      const int64_t room = lifetimes_[lender->second].bytes;
      if (bytes <= room && room < 2 * bytes) return idle_.extract(lender).value().second;
    }
    return -1;
  }

  void give(int id) { idle_.emplace(lifetimes_[id].first, id); }

 private:
  const std::vector<Lifetime>& lifetimes_;
  std::set<std::pair<int, int>> idle_;  // Each one's first step and number.
};

/// The gaps below the arena's end. Taking the lowest that fits keeps the working set compact.
class FreeList {
 public:
  bool has_gap_for(int64_t bytes) const {
    return std::ranges::any_of(gaps_, [&](auto gap) { return gap.second - gap.first >= bytes; });
  }

  int64_t take(int64_t bytes) {
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [begin, end] = *gap;
      if (end - begin < bytes && end != end_) continue;
      gaps_.erase(gap);
      if (begin + bytes < end) gaps_[begin + bytes] = end;
      end_ = std::max(end_, begin + bytes);
      return begin;
    }
    end_ += bytes;
    return end_ - bytes;
  }

  void give(int64_t begin, int64_t end) {
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    const auto next = gaps_.lower_bound(begin);
    if (next != gaps_.begin() && std::prev(next)->second == begin) begin = std::prev(next)->first;
    gaps_[begin] = end;
  }

  int64_t end() const { return end_; }

 private:
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
};

}  // namespace

ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes) {
  // Within a step, buffers start before any ends.
  std::vector<std::tuple<int, bool, int>> events;
  for (int id = 0; id < count(lifetimes); ++id) {
    if (lifetimes[id].first < 0 || lifetimes[id].bytes == 0 || lifetimes[id].is_output) continue;
    events.emplace_back(lifetimes[id].first, false, id);
    events.emplace_back(lifetimes[id].last, true, id);
  }
  std::sort(events.begin(), events.end());
  FreeList free;
  Lenders lenders(lifetimes);
  ArenaPlan plan{Words(lifetimes.size()), std::vector<int>(lifetimes.size(), -1)};
  for (const auto& [step, ends, id] : events) {
    const int64_t bytes = round_up(lifetimes[id].bytes, kAlignment);
    int& lender = plan.lenders[id];
    int64_t& offset = plan.offsets[id];
    if (ends) {
      lender >= 0 ? lenders.give(lender) : free.give(offset, offset + bytes);
      continue;
    }
    // A gap is more likely to be in cache.
    if (2 * bytes > kSmallestLender && !free.has_gap_for(bytes))
      lender = lenders.take(bytes, lifetimes[id].last);
    offset = lender < 0 ? free.take(bytes) : -1;
  }
  plan.bytes = free.end();
  return plan;
}

std::vector<int> last_uses_of_places(const std::vector<Lifetime>& lifetimes,
                                     const ArenaPlan& plan) {
  std::vector<int> order;
  for (int id = 0; id < count(lifetimes); ++id) {
    if (lifetimes[id].first >= 0 && lifetimes[id].bytes > 0 && !lifetimes[id].is_output)
      order.push_back(id);
  }
  std::ranges::sort(order, {}, [&](int id) { return lifetimes[id].first; });
  std::vector<int> last_uses(lifetimes.size(), -1);
  // From each offset up to the next: the last step of what lay there last.
  std::map<int64_t, int> stretches = {{0, -1}};
  const auto split_at = [&](int64_t offset) {
    return stretches.emplace(offset, std::prev(stretches.upper_bound(offset))->second).first;
  };
  for (const int id : order) {
    const Lifetime& lifetime = lifetimes[id];
    if (const int lender = plan.lenders[id]; lender >= 0) {
      last_uses[id] = std::exchange(last_uses[lender], lifetime.last);
      continue;
    }
    const auto first = split_at(plan.offsets[id]);
    const auto end = split_at(plan.offsets[id] + lifetime.bytes);
    for (auto stretch = first; stretch != end; ++stretch)
      last_uses[id] = std::max(last_uses[id], stretch->second);
    stretches.erase(std::next(first), end);
    first->second = lifetime.last;
  }
  return last_uses;
}

}  // namespace wick
