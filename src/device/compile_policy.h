// Under compile="auto": whether a trace that has no program yet is worth compiling.
#pragma once

#include "support/lru.h"
#include "trace/trace.h"

namespace wick {

/// What a trace would take on the framework's kernels, roughly.
struct Work {
  double seconds = 0;
  /// The part of that in matrix products, convolutions and attention.
  double product_seconds = 0;
};

/// A rough time to compile the trace from cold caches.
double seconds_to_compile(const Trace& trace);
double seconds_to_compile_kernels(int kernels);
/// Whether to go on in another way, which takes `seconds_without`, during a compile of that length.
bool is_worth_deferring(double seconds, double seconds_without);

class CompilePolicy {
 public:
  CompilePolicy();

  struct Advice {
    bool compiles;
    bool has_come_before;
  };

  /// `runs` is how often the trace's structure has been meant to run as a program.
  Advice advise(const Trace& trace, const Work& work, int64_t runs);

 private:
  /// By the hash of a structure: the seconds that it has taken on the framework's kernels.
  Lru<double> spent_;
  /// New structures that were compiled in the hope of a repeat, since the last one that repeated.
  int open_bets_ = 0;
};

}  // namespace wick
