// The steps that a thread has repeated lately, by which the next one is recognised.
#pragma once

#include <list>

#include "backend/backend.h"
#include "device/device_trace.h"

namespace wick {

/// A trace that has run, and what its plan needs of a repeat before each step.
class Precedent {
 public:
  /// A port that waits for the recording, until that has this many slots.
  struct Awaited {
    Port port;
    int slots;
  };
  /// How much of a trace has been compared.
  struct Progress {
    int words = 0;
    int slots = 0;
  };

  Precedent(std::shared_ptr<const Executable> plan, const Trace& trace, int64_t settings);

  const std::shared_ptr<const Executable>& plan() const { return plan_; }
  int64_t settings() const { return settings_; }
  int parameters() const { return parameters_; }
  /// In the order of their first use.
  const std::vector<Awaited>& awaited() const { return awaited_; }
  /// Whether its plan can get far before it must be sure to be wanted, and at little cost.
  bool is_promising() const;

  /// Whether the trace still goes the same way, with storages that the plan can read.
  bool is_followed_by(const DeviceTrace& trace, Progress& progress) const;
  /// The first step that cannot run with so many of the awaited ports and of the parameters.
  int limit_with(int ports, int parameters) const;

 private:
  struct Reach {
    int64_t length;
    bool is_window;
  };

  std::shared_ptr<const Executable> plan_;
  int64_t settings_;
  Words structure_;
  std::vector<Reach> reaches_;  // By slot.
  int parameters_;
  std::vector<Awaited> awaited_;
  /// Up to this step, it changes nothing that anyone can see.
  int first_write_ = kNoStep;
  int64_t fresh_bytes_ = 0;
  bool reads_private_layout_ = false;
};

class Precedents {
 public:
  /// Notes a run that had no head start, and whether one would have paid.
  void note(const std::shared_ptr<const Executable>& plan, const Trace& trace, int64_t settings,
            bool would_have_paid);
  /// The likeliest that the trace has begun like, or null. It lasts until the next `note`.
  const Precedent* find(const DeviceTrace& trace, int64_t settings);
  /// The last one that was found has misled. Each time, it must come twice as often to be trusted.
  void distrust();
  /// It has held.
  void trust();

 private:
  struct Entry {
    std::weak_ptr<const Executable> plan;
    /// Once it is trusted, so that a plan that never comes again costs no copy.
    std::optional<Precedent> precedent;
    int runs_owed = 0;
    int penalty = 1;
  };

  std::list<Entry> entries_;  // The latest first.
};

}  // namespace wick
