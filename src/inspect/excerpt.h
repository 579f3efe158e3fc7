// A part of a trace, as a trace of its own.
#pragma once

#include <functional>

#include "trace/trace.h"

namespace wick {

/// The instructions from `begin` up to `end`.
struct Range {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
};

struct Excerpt {
  Trace trace;
  /// By its slot: the original's.
  std::vector<int> origins;
};

/// `exists` says whether one of the original's slots has contents at the start.
Excerpt excerpt(const Trace& trace, Range range, const std::function<bool(int slot)>& exists);

/// The tensors among the instruction's arguments and results.
std::vector<const Argument*> tensors_around(const Instruction& instruction);
/// The last instruction before `end` that writes the slot, or -1.
int last_writer(const Trace& trace, int slot, int end);

}  // namespace wick
