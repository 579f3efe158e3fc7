// The geometry of a group: which part of each member a band needs. It reads extents by their hints.
#pragma once

#include <map>

#include "cpu/schedule/nest.h"

namespace wick {

/// Of a buffer's elements. It starts out empty.
struct Interval {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;

  int64_t length() const { return first > last ? 0 : last - first + 1; }
  void include(const Interval& other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

/// A part of a nest's domain.
struct Box {
  Words first;
  Words lengths;

  static Box whole(const Nest& nest);
  int64_t volume() const;
};

/// With constants for its extents.
Nest at_extents(Nest nest, const std::function<int64_t(const Extent&)>& value_of);

/// Cuts the domain along its outer axes, as finely as those allow, into about `wanted` boxes.
class Bands {
 public:
  /// If it costs little, their number is a multiple of `threads`.
  Bands(const Nest& nest, int64_t wanted, int threads);

  int64_t size() const { return size_; }
  Box operator[](int64_t number) const;

 private:
  Box whole_;
  Words cuts_;  // By axis.
  int64_t size_ = 1;
};

/// From an access's first element in the whole nest to its first in the box.
int64_t shift_of(const Nest& nest, int access, const Box& box);
/// All that it reaches within the box, with the sum of a contraction.
Interval reach_of(const Nest& nest, int access, const Box& box);
/// The nest over the box. Offsets into buffers stay, so the caller must add each `shift_of`.
Nest narrowed(Nest nest, const Box& box);

/// Follows one band from a group's last member to its first.
class Needs {
 public:
  /// Notes what the nest reads within the box.
  void add(const Nest& nest, const Box& box);
  /// A box that writes all of the nest's results that are needed so far, if any are.
  std::optional<Box> part_of(const Nest& producer) const;

 private:
  std::map<int, Interval> by_buffer_;
};

}  // namespace wick
