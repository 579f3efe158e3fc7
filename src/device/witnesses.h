// The shapes that one structure has had to be compiled for. Each stride or pool doubles the ways in
// which sizes can be odd or even, so programs that each take the shortcuts of their own shape would
// never cover them all. A program that must serve all these shapes takes none that is mere luck.
#pragma once

#include "trace/trace.h"

namespace wick {

class Witnesses {
 public:
  /// Notes a trace that no program serves. Gives the extents of earlier ones that differ from it in
  /// sizes alone, unless they are too few to show that sizes will go on changing.
  std::vector<Words> meet(const Trace& trace);

 private:
  struct Witness {
    size_t layout;
    Words extents;
  };

  std::vector<Witness> witnesses_;
};

}  // namespace wick
