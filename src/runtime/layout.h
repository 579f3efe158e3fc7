// The part of planning that needs the actual sizes and threads, and no compiler.
#pragma once

#include "runtime/arena.h"
#include "runtime/image.h"

namespace wick {

/// Places the image's temporaries and gives its phases their jobs. `lifetimes` is by buffer. By
/// step, `conflicts` has the last one that writes what it uses or uses what it writes, or -1.
void lay_out(Image& image, const std::vector<Lifetime>& lifetimes, std::vector<int> conflicts,
             int threads);

}  // namespace wick
