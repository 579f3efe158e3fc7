// Runs an image.
#pragma once

#include <exception>

#include "runtime/context.h"

namespace wick {

struct Outcome {
  /// If not, a check or a library call has failed, or the run was abandoned. Each existing port is
  /// then as it was, unless it is among the `spoiled`.
  bool is_complete = false;
  /// A failure that the image did not foresee, such as a lack of memory.
  std::exception_ptr error;
  /// The buffers that such a failure has left half written.
  std::vector<int> spoiled;
  int64_t kernel_launches = 0;
  int phases_begun = 0;
};

/// `buffers` has as many as the image's interface says, with an address for each port that is not
/// returned. Afterwards it owns those too. Behind a gate, only fresh ports need theirs at the
/// start.
[[nodiscard]] Outcome run(const Image& image, Buffers& buffers, Context& context);

}  // namespace wick
