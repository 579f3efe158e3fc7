// Compiles a family's programs: enough to serve all of its sizes, and each near those that it
// serves.
#pragma once

#include "export/code_writer.h"
#include "export/recipes.h"

namespace wick::exporting {

/// What the compiles for one processor add to.
struct Workshop {
  const Source& source;
  Target target;
  /// As in `StorageFacts`.
  bool may_assume;
  NumberTable& numbers;
  Recipes& recipes;
  CodeWriter& writer;
};

/// Their derived buffers have the numbers of the workshop's recipes.
std::vector<std::unique_ptr<format::ProgramT>> programs_for(const Family& family,
                                                            const Workshop& workshop);

}  // namespace wick::exporting
