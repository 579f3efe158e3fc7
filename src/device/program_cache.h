// The two-level cache. A trace's structure, with its extents abstracted, leads to a program of
// the back end's. Its extents lead to one of that program's plans, which is an executable.
#pragma once

#include "device/observer.h"
#include "device/runner.h"
#include "device/witnesses.h"
#include "support/lru.h"

namespace wick {

/// Use it under the device lock.
class ProgramCache {
 public:
  /// A shape that has come this often gets a program of its own, if it is far from the one that its
  /// program's tiles and algorithms were chosen for, or if that has passed up shortcuts.
  static constexpr int kRecurrences = 16;

  /// Its plans are for that runner's back end and threads.
  explicit ProgramCache(Runner& runner);

  /// How many times a plan has been asked for with a trace of this structure.
  int64_t requests_for(const Trace& trace);

  /// Compiles whatever is missing. The plan lasts until the next call. Without `may_specialise`,
  /// every repeat of a trace gets the same program, and so the same bits.
  const Executable& plan_for(const DeviceTrace& trace, bool may_specialise);

 private:
  struct KnownPlan {
    std::shared_ptr<const Executable> plan;
    bool suits_program;
    int64_t runs = 1;
  };

  struct Program {
    ShapeTape tape;
    /// By storage. A program serves any trace that needs no more than these.
    std::vector<bool> outputs;
    Words lengths;  // Of the storages that it was compiled for.
    bool has_witnesses = false;
    int64_t last_used = 0;
    std::unique_ptr<Backend::Program> compiled;
    Lru<KnownPlan> plans;
    std::unique_ptr<ProgramLog> log;  // Until its first plan.
  };

  struct Structure {
    Words first_extents;
    /// They differ in their guards, outputs or hints. The oldest is asked first, so that a later,
    /// more general one displaces none.
    std::list<Program> programs;
    Witnesses witnesses;
    int64_t requests = 0;
  };

  Structure& structure_of(const Trace& trace);
  Program& compile(Structure& structure, const Trace& trace, const std::vector<bool>& outputs,
                   const std::vector<Words>& witnesses);

  Backend& backend_;
  Team& team_;
  Lru<Structure> structures_;
  int64_t requests_ = 0;
  // Of the latest request. They keep their capacity, so that a hit allocates nothing.
  std::vector<bool> outputs_;
  Words key_;
};

}  // namespace wick
