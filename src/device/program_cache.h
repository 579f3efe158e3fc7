// The two-level cache. A trace's structure, with its extents abstracted, leads to a program of
// the back end's. Its extents lead to one of that program's plans, which is an executable.
#pragma once

#include <limits>

#include "device/runner.h"
#include "support/lru.h"

namespace wick {

/// Use it under the device lock. It lets go of that to compile and to plan, so only threads that
/// need a new program for the same structure wait for each other.
class ProgramCache {
 public:
  /// A shape that has come this often gets a program of its own, if it or its team is far from what
  /// its program's tiles and algorithms were chosen for, or if that has passed up shortcuts.
  static constexpr int kRecurrences = 16;

  struct Terms {
    /// Without this, every repeat of a trace gets the same program, and so the same bits.
    bool may_specialise = false;
    /// Whether to compile in the background, if the caller has a quicker way meanwhile.
    bool may_defer = false;
    /// What the trace takes without a plan.
    double seconds_without = std::numeric_limits<double>::infinity();
  };

  struct Found {
    /// Null if it has been deferred.
    std::shared_ptr<const Executable> plan;
    /// Whether asking again, on the same terms, can give no better one.
    bool is_final = false;
  };

  /// Its plans are for that runner's back end and threads.
  explicit ProgramCache(Runner& runner);

  /// How many times a plan has been asked for with a trace of this structure.
  int64_t requests_for(const Trace& trace);

  /// Compiles whatever is missing.
  Found plan_for(const DeviceTrace& trace, const Terms& terms);

  /// For a trace whose plan has failed where the framework's kernels do not.
  void stop_assuming(const Trace& trace);

 private:
  struct Structure;
  class Miss;

  Backend& backend_;
  Host& host_;
  /// Whether each program serves one shape, and so has no use for witnesses.
  bool fixes_shapes_;
  Lru<std::shared_ptr<Structure>> structures_;
  // Of the latest request. They keep their capacity, so that a hit allocates nothing.
  std::vector<bool> outputs_;
  Words key_;
};

}  // namespace wick
