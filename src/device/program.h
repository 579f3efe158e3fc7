// A trace's structure as the back end has compiled it, and the plans that it has had.
#pragma once

#include "backend/backend.h"
#include "device/observer.h"
#include "support/lru.h"

namespace wick {

/// All that a compile starts from. It refers to nothing that the device lock guards.
struct Source {
  Trace trace;
  std::vector<bool> outputs;
  int threads;
  /// Of the structure's first trace, and of its witnesses.
  Words first_extents;
  std::vector<Words> witnesses;
  std::shared_ptr<ProgramLog> log;
  bool may_assume = true;
};

struct KnownPlan {
  std::shared_ptr<const Executable> plan;
  bool suits_program;
  int64_t runs = 1;
};

/// The device lock guards the last three members, and the others never change.
struct CompiledProgram {
  /// It needs no lock.
  CompiledProgram(Backend& backend, const Source& source);

  /// Whether it writes all the storages that are needed.
  bool covers(const std::vector<bool>& needed) const;
  /// Whether it is about as good for that trace and team as a program of their own would be.
  bool suits(const Trace& trace, int team) const;

  ShapeTape tape;
  std::vector<bool> outputs;  // By storage.
  Words lengths;              // Of the storages that it was compiled for.
  int threads;
  bool has_witnesses;
  std::unique_ptr<Backend::Program> compiled;

  int64_t last_used = 0;
  Lru<KnownPlan> plans;
  std::shared_ptr<ProgramLog> log;  // Until its first plan.
};

}  // namespace wick
