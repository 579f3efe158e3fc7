// When a trace that nobody reads must run anyway.
#pragma once

#include "device/device_trace.h"

namespace wick {

/// The shortest period that the second half of the sequence repeats at least twice, or 0.
int find_period(const Words& sequence);

/// Bounds a trace's length and the memory that it pins. Once a bound has cut a loop, later cuts
/// follow the loop's period, so that each gives the same trace and the program is compiled once.
class CutPolicy {
 public:
  bool is_due(const DeviceTrace& trace);
  /// Call before running a trace that `is_due`.
  void note_bound(const Trace& trace);
  /// Call after any trace has run.
  void restart(bool was_bound);

 private:
  int periodic_length_ = 0;
  /// The process has pinned this much before the trace can have reached its bound.
  int64_t next_look_ = 0;
};

}  // namespace wick
