// The two-level cache. A trace's structure, with its extents abstracted, leads to a program: the
// fused graph. Its extents lead to one of that program's plans.
#pragma once

#include "dump/dump.h"
#include "runtime/planner.h"
#include "support/lru.h"

namespace wick {

class ProgramCache {
 public:
  ProgramCache();

  /// Whether a trace of this structure came before. It has, from now on.
  bool has_seen(const Trace& trace);

  /// Compiles whatever is missing. The plan lasts until the next call. `changing` says, by
  /// storage, which are known to have other contents in each run.
  const Plan& plan_for(const Trace& trace, Host& host, const std::vector<bool>& changing = {});

 private:
  struct Program {
    ShapeTape tape;
    /// By storage. A program serves any trace that needs no more than these.
    std::vector<bool> outputs;
    std::vector<bool> changing;
    Schedule schedule;
    Lru<std::shared_ptr<const Plan>> plans;
    std::optional<Planner> planner;  // Made once the schedule has its final address.
    Dump dump;
  };

  struct Structure {
    Words first_extents;
    /// They differ in their guards or outputs. The oldest, and so the most specialised, is first.
    std::list<Program> programs;
  };

  Structure& structure_of(const Trace& trace);
  static Program& compile(Structure& structure, const Trace& trace,
                          const std::vector<bool>& outputs, const std::vector<bool>& changing);

  Lru<Structure> structures_;
};

}  // namespace wick
