#include "cpu/schedule/bands.h"

#include <algorithm>
#include <numeric>

namespace wick {
namespace {

// With more than this for each thread, one band more or less hardly shows.
constexpr int64_t kBandsWorthEvening = 8;
// No buffer reaches it, and sums of a few such numbers do not overflow.
constexpr int64_t kBeyondAnyBuffer = int64_t{1} << 56;

bool is_winograd(const Nest& nest) {
  return nest.contraction && nest.contraction->op == Op::Winograd;
}

bool can_cut(const Nest& nest, int axis) {
  // Its left operand has axes of its own, which share only the images with the domain.
  if (is_winograd(nest))
    return axis == 0 && nest.domain[0].hint() == nest.contraction->depth[0].hint();
  return !nest.serial[axis] && (!nest.contraction || axis + 1 < count(nest.domain));
}

void widen(Interval& interval, int64_t length, int64_t stride) {
  (stride < 0 ? interval.first : interval.last) += (length - 1) * stride;
}

/// Adds the axes of a contraction's operand that the domain does not show.
void widen_by_sum(Interval& reach, const Nest& nest, int operand, const Box& box) {
  const Contraction& contraction = *nest.contraction;
  const int64_t columns = box.lengths.back();
  if (operand == Contraction::kLeft) {
    for (int axis = 0; axis < count(contraction.depth); ++axis) {
      const bool is_cut = is_winograd(nest) && axis == 0 && can_cut(nest, 0);
      widen(reach, is_cut ? box.lengths[0] : contraction.depth[axis].hint(),
            contraction.left_strides[axis].hint());
    }
    if (contraction.op == Op::Depthwise) widen(reach, columns, 1);
  } else if (contraction.panel_width == 0 && !is_winograd(nest)) {
    int64_t depth = 1;
    for (const Extent& extent : contraction.depth) depth *= extent.hint();
    widen(reach, depth, contraction.right_strides[0].hint());
    widen(reach, columns, contraction.right_strides[1].hint());
  } else {
    reach = {-kBeyondAnyBuffer, kBeyondAnyBuffer};
  }
}

/// Nothing if the store misses the interval.
std::optional<Box> part_that_writes(const Nest& nest, int access, const Interval& needed) {
  Box box = Box::whole(nest);
  Interval reach = reach_of(nest, access, box);
  for (int axis = 0; axis < count(nest.domain); ++axis) {
    if (reach.last < needed.first || reach.first > needed.last) return std::nullopt;
    const int64_t stride = nest.accesses[access].view.strides[axis].hint();
    if (stride <= 0 || !can_cut(nest, axis)) continue;
    // What index 0 reaches along the other axes.
    const int64_t rest_last = reach.last - (box.lengths[axis] - 1) * stride;
    const int64_t first = ceil_div(std::max<int64_t>(needed.first - rest_last, 0), stride);
    const int64_t last = std::min((needed.last - reach.first) / stride, box.lengths[axis] - 1);
    if (first > last) return std::nullopt;
    box.first[axis] = first;
    box.lengths[axis] = last - first + 1;
    reach = {reach.first + first * stride, rest_last + last * stride};
  }
  return box;
}

Box enclosing(Box a, const Box& b) {
  for (int axis = 0; axis < count(a.first); ++axis) {
    const int64_t end = std::max(a.first[axis] + a.lengths[axis], b.first[axis] + b.lengths[axis]);
    a.first[axis] = std::min(a.first[axis], b.first[axis]);
    a.lengths[axis] = end - a.first[axis];
  }
  return a;
}

}  // namespace

Box Box::whole(const Nest& nest) { return {Words(nest.domain.size()), hints_of(nest.domain)}; }

int64_t Box::volume() const {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{1}, std::multiplies());
}

Nest at_extents(Nest nest, const std::function<int64_t(const Extent&)>& value_of) {
  const auto settle = [&](std::initializer_list<Shape*> lists) {
    for (Shape* list : lists) std::ranges::transform(*list, list->begin(), value_of);
  };
  settle({&nest.domain});
  for (auto& [buffer, view, index_strides, index_bounds] : nest.accesses) {
    settle({&view.shape, &view.strides, &index_strides, &index_bounds});
    view.offset = value_of(view.offset);
  }
  if (auto& sum = nest.contraction)
    settle({&sum->depth, &sum->left_strides, &sum->right_strides, &sum->matrices});
  return nest;
}

Bands::Bands(const Nest& nest, int64_t wanted, int threads)
    : whole_(Box::whole(nest)), cuts_(nest.domain.size(), 1) {
  for (int axis = 0; axis < count(cuts_) && size_ < wanted; ++axis) {
    if (!can_cut(nest, axis)) continue;
    int64_t cuts = ceil_div(wanted, size_);
    if (wanted < kBandsWorthEvening * threads)
      cuts = round_up(cuts, threads / std::gcd<int64_t>(size_, threads));
    size_ *= cuts_[axis] = std::min(cuts, whole_.lengths[axis]);
  }
}

Box Bands::operator[](int64_t number) const {
  Box box = whole_;
  for (int axis = count(cuts_) - 1; axis >= 0; number /= cuts_[axis--]) {
    const auto start = [&](int64_t cut) { return cut * whole_.lengths[axis] / cuts_[axis]; };
    box.first[axis] = start(number % cuts_[axis]);
    box.lengths[axis] = start(number % cuts_[axis] + 1) - box.first[axis];
  }
  return box;
}

int64_t shift_of(const Nest& nest, int access, const Box& box) {
  if (is_winograd(nest) && access == Contraction::kLeft)
    return box.first[0] * nest.contraction->left_strides[0].hint();
  int64_t shift = 0;
  for (int axis = 0; axis < count(box.first); ++axis)
    shift += box.first[axis] * nest.accesses[access].view.strides[axis].hint();
  return shift;
}

Interval reach_of(const Nest& nest, int access, const Box& box) {
  const auto& [buffer, view, index_strides, index_bounds] = nest.accesses[access];
  const int64_t start = view.offset.hint() + shift_of(nest, access, box);
  Interval reach{start, start};
  for (int axis = 0; axis < view.rank(); ++axis)
    widen(reach, box.lengths[axis], view.strides[axis].hint());
  for (int i = 0; i < count(index_strides); ++i)
    widen(reach, index_bounds[i].hint(), index_strides[i].hint());
  if (nest.contraction && access < nest.contraction->operands)
    widen_by_sum(reach, nest, access, box);
  return reach;
}

Nest narrowed(Nest nest, const Box& box) {
  if (is_winograd(nest) && can_cut(nest, 0)) nest.contraction->depth[0] = box.lengths[0];
  nest.domain.assign(box.lengths.begin(), box.lengths.end());
  for (int i = 0; i < count(nest.accesses); ++i) {
    Access& access = nest.accesses[i];
    if (access.buffer < 0) access.view.offset += shift_of(nest, i, box);
    access.view.shape = nest.domain;
  }
  return nest;
}

void Needs::add(const Nest& nest, const Box& box) {
  const auto note = [&](int access) {
    by_buffer_[nest.accesses[access].buffer].include(reach_of(nest, access, box));
  };
  for (int i = 0; nest.contraction && i < nest.contraction->operands; ++i) note(i);
  for (const Term& term : nest.terms) {
    if (term.kind == Term::Kind::Load) note(term.access);
  }
}

std::optional<Box> Needs::part_of(const Nest& producer) const {
  std::optional<Box> all;
  for (const Term& term : producer.terms) {
    if (term.kind != Term::Kind::Store) continue;
    const auto needed = by_buffer_.find(producer.accesses[term.access].buffer);
    if (needed == by_buffer_.end()) continue;
    if (std::optional<Box> box = part_that_writes(producer, term.access, needed->second))
      all = all ? enclosing(std::move(*all), *box) : std::move(*box);
  }
  return all;
}

}  // namespace wick
