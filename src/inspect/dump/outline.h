// A plan and its recipes as one flat list of steps and buffers, in terms that a reader can use.
#pragma once

#include <string>

#include "cpu/plan/plan.h"
#include "loops/loops.h"
#include "trace/trace.h"

namespace wick::dump {

struct Outline {
  struct Buffer {
    std::string name;  // As in the schedule.
    /// "arena", "borrowed" from an output, "input", "output", "library", "kept" or "scalars".
    std::string_view place;
    /// The dtype, then the axes as they lie in memory, outermost first.
    std::string layout;
    int64_t bytes = 0;
    int64_t offset = -1;  // In the arena.
    int first = -1;       // The steps that use it.
    int last = -1;
  };

  struct Use {
    int buffer = 0;
    bool writes = false;
    bool is_whole = false;  // Whether a write leaves nothing of the old contents.
    std::string view;       // Empty where the step's formula says more.
  };

  struct Step {
    std::string name;
    /// "loops", "reduction", "contraction", "attention", "library" or "check".
    std::string_view kind;
    bool is_recipe = false;
    std::vector<std::string_view> operators;
    std::string formula;
    std::vector<Use> uses;
    // Kernels only. A group's is one of several.
    int kernel = -1;
    Words extents;
    int64_t tasks = 0;
    int threads = 1;
    double operations = 0;
  };

  /// Steps that share machine code share one of these, named after the first.
  struct Kernel {
    std::string name;
    std::function<loops::Kernel()> generate;
  };

  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // In the order that they run.
  std::vector<Kernel> kernels;
  kernels::Machine machine;
  int operators = 0;
  int64_t arena_bytes = 0;
  int64_t workspace_bytes = 0;
};

/// It refers to the plan, and so must not outlive it.
Outline outline_of(const Trace& trace, const Plan& plan, const Words& replay);

}  // namespace wick::dump
